import { at, sumOf } from "../collections.ts";
import { addTo, fits, shareOf, type Vector } from "../vector.ts";
import { Knapsack } from "./knapsack.ts";
import { type Mix, type Pattern, PatternSearch } from "./patterns.ts";
import type { Bin, Effort, Load, Portion, Problem } from "./problem.ts";
import { bulkOf, type Row, rowsOf } from "./rows.ts";

const mostRows = 260;

export interface Packing {
  readonly loads: readonly Load[];
  /** What one more of each item would cost, by the first and fullest programme. */
  readonly values: Float64Array;
  /** The cost of that programme, which whole bins rarely reach. */
  readonly goal: number;
}

/** Solves the fractional problem, buys the bins that it is surest of, and solves again for the rest. */
export function dive(problem: Problem, steps: number, effort: Effort): Packing {
  const end = effort.spent + steps;
  const loader = new Loader(problem, effort);
  let first: Omit<Packing, "loads"> | undefined;
  let last: { rows: readonly Row[]; mix: Mix } | undefined;
  for (;;) {
    const left = Math.max(0, end - effort.spent);
    const rows = rowsOf(problem, loader.stock, left > 0 ? mostRows : mostRows / 2);
    if (rows.length === 0) break;
    const search = new PatternSearch(problem, rows, loader.headroom, effort);
    if (last) carryOver(last.mix.promising, last.rows, rows, search);
    else search.warmUp(left * 0.7);
    const mix = search.run(left * 0.15);
    loader.setValues(rows, mix.values);
    first ??= { values: loader.values.slice(), goal: mix.cost };
    last = { rows, mix };
    if (!buy(mix, rows, loader, left > 0 ? 0.2 : 0.5) && !loader.buyForAny()) break;
  }
  return { loads: loader.loads, ...(first ?? { values: loader.values, goal: 0 }) };
}

function carryOver(
  patterns: readonly Pattern[],
  before: readonly Row[],
  rows: readonly Row[],
  search: PatternSearch,
): void {
  const rowOfItem = new Map(rows.flatMap(({ members }, row) => members.map((item) => [item, row] as const)));
  const heirs = before.map(({ members }) => rowOfItem.get(members.findLast((item) => rowOfItem.has(item)) ?? -1));
  for (const { bin, portions } of patterns) {
    const kept: Portion[] = [];
    for (const { index, count } of portions) {
      const heir = heirs[index];
      if (heir !== undefined) kept.push({ index: heir, count });
    }
    search.offer(bin, kept);
  }
}

/** Buys the whole bins of the mix, and then its largest fractions until `share` of its bins are bought. */
function buy(mix: Mix, rows: readonly Row[], loader: Loader, share: number): boolean {
  const before = loader.loads.length;
  const used = mix.used.filter(({ level }) => level > 1e-4);
  const wanted = share * sumOf(used, ({ level }) => level);
  for (const { pattern, level } of used.toSorted((a, b) => b.level - a.level)) {
    for (let copies = Math.floor(level + 1e-4); copies > 0 && loader.buy(pattern, rows, 0.98); copies--);
  }
  const fractions = used.toSorted((a, b) => (b.level % 1) - (a.level % 1));
  for (const { pattern } of fractions) {
    if (loader.loads.length - before >= wanted) break;
    loader.buy(pattern, rows, 0.995);
  }
  // Groups or sizes that the rows overlook can spoil every pattern. Then the spoilt ones must do.
  for (const { pattern, level } of loader.loads.length - before < wanted / 4
    ? used.toSorted((a, b) => b.level - a.level)
    : []) {
    for (let copies = Math.ceil(level * share); copies > 0 && loader.loads.length - before < wanted; copies--)
      loader.buy(pattern, rows, 0);
  }
  return loader.loads.length > before;
}

/** Turns patterns of rows into loads of real items. */
class Loader {
  readonly loads: Load[] = [];
  readonly headroom: Vector;
  readonly stock: Int32Array;
  readonly values: Float64Array;
  readonly #problem: Problem;
  readonly #knapsack: Knapsack;
  #rowValues: Float64Array = new Float64Array();

  constructor(problem: Problem, effort: Effort) {
    this.#problem = problem;
    this.#knapsack = new Knapsack(problem.items, problem.caps, effort);
    this.headroom = problem.limits.slice();
    this.stock = this.#knapsack.stock;
    this.values = this.#knapsack.values;
  }

  setValues(rows: readonly Row[], values: Float64Array): void {
    this.#rowValues = values;
    for (const [row, { members, size, blurred }] of rows.entries()) {
      for (const index of members) {
        const scale = blurred ? shareOf(at(this.#problem.items, index).size, size) : 1;
        // An item that rides free in the programme is still worth taking along.
        this.values[index] = Math.max(1e-9, (values[row] ?? 0) * scale);
      }
    }
  }

  /** Buys one bin, unless real items reach less than `faithfulness` of the pattern's value. */
  buy({ bin, portions }: Pattern, rows: readonly Row[], faithfulness: number): boolean {
    if (!fits(bin.usage, this.headroom)) return false;
    const knapsack = this.#knapsack;
    knapsack.start(bin);
    let exact = true;
    const capsFirst = portions.toSorted((a, b) => this.#capsIn(at(rows, b.index)) - this.#capsIn(at(rows, a.index)));
    for (const { index, count } of capsFirst) {
      const row = at(rows, index);
      const missing = row.blurred ? this.#takeAroundMean(row, count) : this.#takeInOrder(row, count);
      exact &&= missing === 0 && !row.blurred;
    }
    if (!exact) knapsack.fill();
    const promised = sumOf(portions, ({ index, count }) => count * (this.#rowValues[index] ?? 0));
    return knapsack.value >= faithfulness * promised && this.#commit(bin);
  }

  /** For items that the programme found no bin for, because it took them by their mean size. */
  buyForAny(): boolean {
    const before = this.loads.length;
    for (const [index, { size, reach }] of this.#problem.items.entries()) {
      const isHome = (bin: Bin) => reach[bin.market] && fits(size, bin.room) && fits(bin.usage, this.headroom);
      const bin = this.stock[index] ? this.#problem.bins.find(isHome) : undefined;
      if (!bin) continue;
      this.#knapsack.start(bin, [{ index, count: 1 }]);
      this.#knapsack.fill();
      this.#commit(bin);
    }
    return this.loads.length > before;
  }

  #capsIn({ members }: Row): number {
    return at(this.#problem.items, at(members, 0)).capping.length;
  }

  #takeInOrder({ members }: Row, count: number): number {
    let missing = count;
    for (const index of members) {
      if (missing === 0) break;
      if (this.stock[index]) missing -= this.#knapsack.take(index, missing);
    }
    return missing;
  }

  /** Takes large and small members in turn, so that together they are about as large as the pattern expects. */
  #takeAroundMean({ members, size }: Row, count: number): number {
    let [front, back, excess, missing] = [0, members.length - 1, 0, count];
    while (missing > 0 && front <= back) {
      const large = excess <= 0 && missing > 1;
      const index = at(members, large ? front : back);
      if (this.stock[index] && this.#knapsack.take(index, 1) > 0) {
        excess += bulkOf(at(this.#problem.items, index).size, size);
        missing--;
      } else if (large) front++;
      else back--;
    }
    return missing;
  }

  #commit(planned: Bin): boolean {
    const portions = this.#knapsack.portions();
    if (portions.length === 0) return false;
    const bin = cheapestBin(this.#problem, portions, planned.usage) ?? planned;
    for (const { index, count } of portions) this.stock[index] = (this.stock[index] ?? 0) - count;
    addTo(this.headroom, bin.usage, -1);
    this.loads.push({ bin, portions });
    return true;
  }
}

/** Checks sizes and markets, not groups. */
export function cheapestBin({ items, bins }: Problem, portions: readonly Portion[], headroom: Vector): Bin | undefined {
  const need = new Float64Array(items[0]?.size.length ?? 0);
  for (const { index, count } of portions) addTo(need, at(items, index).size, count);
  return bins.find(
    ({ room, market, usage }) =>
      fits(need, room) && fits(usage, headroom) && portions.every(({ index }) => items[index]?.reach[market]),
  );
}

import { at, leastBy } from "../collections.ts";
import { fits, shareOf, type Vector } from "../vector.ts";
import { Knapsack } from "./knapsack.ts";
import type { Bin, Effort, Load, Portion, Problem } from "./problem.ts";
import type { Row } from "./rows.ts";
import { type Column, Simplex } from "./simplex.ts";

/** A load whose portions are of rows. */
export interface Pattern extends Load, Column {
  readonly key: string;
}

export interface Mix {
  /** How many bins of each pattern the cheapest fractional answer has. */
  readonly used: readonly { readonly pattern: Pattern; readonly level: number }[];
  /** Patterns that nearly made it, to start the next programme from. */
  readonly promising: readonly Pattern[];
  /** What one more of each row would cost. */
  readonly values: Float64Array;
  readonly cost: number;
}

/** A free bin would make every ratio infinite. */
const leastCost = 1e-6;

/**
 * Column generation: a linear programme picks the cheapest mix of the patterns so far, and its dual prices tell the
 * knapsack which new patterns would make the mix cheaper still.
 */
export class PatternSearch {
  readonly #rows: readonly Row[];
  readonly #bins: readonly Bin[];
  readonly #headroom: Vector;
  readonly #effort: Effort;
  readonly #knapsack: Knapsack;
  readonly #simplex: Simplex<Pattern>;
  readonly #known = new Set<string>();

  constructor({ bins, caps }: Problem, rows: readonly Row[], headroom: Vector, effort: Effort) {
    this.#rows = rows;
    this.#headroom = headroom;
    this.#effort = effort;
    this.#bins = bins.filter(({ usage, market }) => fits(usage, headroom) && rows.some(({ reach }) => reach[market]));
    this.#knapsack = new Knapsack(rows, caps, effort);
    const homes = rows.map((row) => this.#bins.filter(({ market, room }) => row.reach[market] && fits(row.size, room)));
    // Leaving an item out must cost more than any bin for it, so that only a limit can make that worth while.
    const dearest = Math.max(leastCost, this.#bins.at(-1)?.price ?? 0);
    const penalties = homes.map(
      (own) => (headroom.length > 0 ? 4 * dearest : 0) + 4 * (own[0]?.price ?? 0) + 2 * leastCost,
    );
    const limits = Array.from(headroom, () => -1);
    this.#simplex = new Simplex([...rows.map(({ count }) => count), ...limits], penalties, effort);
    this.#knapsack.values = this.#simplex.duals;
    for (const [index, { size, count }] of rows.entries()) {
      const copies = ({ room }: Bin) => Math.min(count, Math.floor(1 / shareOf(size, room)));
      const best = leastBy(at(homes, index), (bin) => bin.price / copies(bin));
      for (const bin of [best, homes[index]?.[0]]) if (bin) this.offer(bin, [{ index, count }]);
    }
  }

  /** Adds as much of the portions as fits. */
  offer(bin: Bin, portions: readonly Portion[]): void {
    if (!fits(bin.usage, this.#headroom)) return;
    this.#knapsack.start(bin, portions);
    this.#keep(bin);
  }

  /** Searches until the mix stops getting cheaper, or `steps` are spent. */
  run(steps: number, leastRounds: number): Mix {
    const [simplex, end] = [this.#simplex, this.#effort.spent + steps];
    const promise = new Map<Bin, number>();
    const costs: number[] = [];
    simplex.solve();
    for (let round = 0; round < leastRounds || this.#effort.spent < end; round++) {
      costs.push(simplex.cost);
      if (simplex.cost > (costs.at(-4) ?? Infinity) * 0.9997) break;
      const before = simplex.columns.length;
      for (const bin of this.#bins) {
        if (round % 4 === 0 || (promise.get(bin) ?? 0) > 0.95) promise.set(bin, this.#explore(bin, [], 6));
      }
      for (const { column } of simplex.solution()) this.#explore(column.bin, column.portions, 6);
      if (simplex.columns.length === before && round > 0) break;
      simplex.solve();
      if (simplex.columns.length > 8 * this.#rows.length + 100) this.#prune(4 * this.#rows.length + 50);
    }
    this.#prune(3 * this.#rows.length + 20);
    const used = simplex.solution().map(({ column, level }) => ({ pattern: column, level }));
    return { used, promising: simplex.columns, values: simplex.duals.slice(0, this.#rows.length), cost: simplex.cost };
  }

  /** Returns what the best pattern found is worth for its price. */
  #explore(bin: Bin, portions: readonly Portion[], tries: number): number {
    const knapsack = this.#knapsack;
    knapsack.start(bin, portions);
    knapsack.improve(tries);
    let charge = Math.max(leastCost, bin.price);
    for (const [limit, amount] of bin.usage.entries()) {
      if (amount > 0)
        charge += ((this.#simplex.duals[this.#rows.length + limit] ?? 0) * amount) / (this.#headroom[limit] ?? 1);
    }
    if (knapsack.value > charge * 1.0001) this.#keep(bin);
    return knapsack.value / charge;
  }

  #keep(bin: Bin): void {
    const portions = this.#knapsack.portions();
    const [rows, amounts] = [portions.map(({ index }) => index), portions.map(({ count }) => count)];
    const key = `${bin.market} ${bin.price} ${bin.room[0]} ${rows} ${amounts}`;
    this.#effort.spent += 100;
    if (portions.length === 0 || this.#known.has(key)) return;
    this.#known.add(key);
    for (const [limit, amount] of bin.usage.entries()) {
      if (amount === 0) continue;
      rows.push(this.#rows.length + limit);
      amounts.push(-amount / (this.#headroom[limit] ?? 1));
    }
    this.#simplex.columns.push({ key, bin, portions, cost: Math.max(leastCost, bin.price), rows, amounts });
  }

  #prune(most: number): void {
    const simplex = this.#simplex;
    const ranked = simplex.columns
      .map((column) => ({ column, ratio: simplex.worth(column) / column.cost }))
      .sort((a, b) => b.ratio - a.ratio);
    for (const { column } of ranked.slice(most)) this.#known.delete(column.key);
    simplex.columns = ranked.slice(0, most).map(({ column }) => column);
  }
}

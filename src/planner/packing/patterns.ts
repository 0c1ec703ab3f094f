import { at, distinct, leastBy, sumOf } from "../collections.ts";
import { fits, shareOf, type Vector } from "../vector.ts";
import { Knapsack } from "./knapsack.ts";
import { pricesOf } from "./prices.ts";
import type { Bin, Effort, Load, Portion, Problem } from "./problem.ts";
import type { Row } from "./rows.ts";
import { type Column, Simplex } from "./simplex.ts";

/** A load whose portions are of rows. */
export interface Pattern extends Load, Column {
  readonly hash: number;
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

const stages = [
  { slack: 0.04, share: 0.5 },
  { slack: 0.15, share: 0.4 },
];

/**
 * Column generation: a linear programme picks the cheapest mix of the patterns so far, and its dual prices tell the
 * knapsack which new patterns would make the mix cheaper still.
 */
export class PatternSearch {
  readonly #rows: readonly Row[];
  readonly #bins: readonly Bin[];
  readonly #caps: readonly number[];
  readonly #headroom: Vector;
  readonly #effort: Effort;
  readonly #knapsack: Knapsack;
  readonly #simplex: Simplex<Pattern>;
  readonly #penalties: readonly number[];
  readonly #known = new Set<number>();
  /** By bin, what its last pattern from scratch was worth for its price. */
  readonly #promise = new Map<Bin, number>();

  constructor({ bins, caps }: Problem, rows: readonly Row[], headroom: Vector, effort: Effort) {
    this.#rows = rows;
    this.#caps = caps;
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
    this.#penalties = penalties;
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

  /**
   * From a cold start the duals swing wildly and the patterns that they ask for are useless. So at first they are held
   * near the prices that the rows would have if they could be divided, and let go by stages.
   */
  warmUp(steps: number): void {
    const sourcesOf = ({ reach }: Row) => [...this.#bins.keys()].filter((index) => reach[at(this.#bins, index).market]);
    // The group that needs the most bins counts as one more resource, since it can be the scarcest.
    const seatsOf = ({ groups, capping }: Row, group: number) =>
      groups.includes(group) && capping.includes(group) ? 1 / (this.#caps[group] ?? 1) : 0;
    const capped = distinct(this.#rows.flatMap(({ capping }) => capping));
    const widest = leastBy(capped, (group) => -sumOf(this.#rows, (row) => row.count * seatsOf(row, group))) ?? -1;
    const sizeOf = (row: Row) => Float64Array.of(...row.size, seatsOf(row, widest));
    const { values } = pricesOf(
      this.#rows.map((row) => ({ size: sizeOf(row), count: row.count, sources: sourcesOf(row) })),
      this.#bins.map(({ price, room }) => ({ price, room: Float64Array.of(...room, 1), finite: false })),
      80,
      steps / 20,
    );
    this.#effort.spent += steps / 10;
    for (const { slack, share } of stages) {
      const ceilings = this.#penalties.map((penalty, row) => Math.min(penalty, (1 + slack) * (values[row] || penalty)));
      this.#simplex.confine(
        Array.from(values, (value) => value * (1 - slack)),
        ceilings,
      );
      this.#search(steps * share, 0.001);
    }
    this.#simplex.confine([], this.#penalties);
  }

  /** Searches until the mix stops getting cheaper, or `steps` are spent. */
  run(steps: number): Mix {
    const simplex = this.#simplex;
    this.#search(steps, 0.0004);
    this.#prune(3 * this.#rows.length + 20);
    const used = simplex.solution().map(({ column, level }) => ({ pattern: column, level }));
    return { used, promising: simplex.columns, values: simplex.duals.slice(0, this.#rows.length), cost: simplex.cost };
  }

  #search(steps: number, leastGain: number): void {
    const simplex = this.#simplex;
    const end = this.#effort.spent + steps;
    const costs: number[] = [];
    simplex.solve();
    for (let round = 0; round === 0 || this.#effort.spent < end; round++) {
      costs.push(simplex.cost);
      if (simplex.cost > (costs.at(-3) ?? Infinity) * (1 - leastGain)) break;
      const before = simplex.columns.length;
      for (const bin of this.#bins) {
        if (round % 4 === 0 || (this.#promise.get(bin) ?? 0) > 0.95) this.#promise.set(bin, this.#explore(bin, [], 3));
      }
      for (const { column } of simplex.solution()) this.#explore(column.bin, column.portions, 2);
      this.#cover();
      if (simplex.columns.length === before && round > 0) break;
      simplex.solve();
      if (simplex.columns.length > 8 * this.#rows.length + 100) this.#prune(4 * this.#rows.length + 50);
    }
  }

  /** The best patterns all want the same few rows. This adds patterns that complement one another, as a mix needs. */
  #cover(): void {
    const knapsack = this.#knapsack;
    const { stock } = knapsack;
    const bins = this.#bins.filter((bin) => (this.#promise.get(bin) ?? 0) > 0.95);
    for (let misses = 0; misses < 4 && bins.length > 0; ) {
      let best: { bin: Bin; portions: Portion[]; ratio: number } | undefined;
      for (let tries = 0; tries < 3; tries++) {
        const bin = at(bins, this.#effort.random(bins.length));
        knapsack.start(bin);
        knapsack.fill();
        const ratio = knapsack.value / this.#chargeFor(bin);
        if (!best || ratio > best.ratio) best = { bin, portions: knapsack.portions(), ratio };
      }
      if (!best || this.#explore(best.bin, best.portions, 6) < 0.95) {
        misses++;
        continue;
      }
      this.#keep(best.bin);
      const portions = knapsack.portions();
      const copies = Math.min(...portions.map(({ index, count }) => Math.floor((stock[index] ?? 0) / count)));
      for (const { index, count } of portions) stock[index] = (stock[index] ?? 0) - copies * count;
    }
    stock.set(this.#rows.map(({ count }) => count));
  }

  /** Its price, and the worth of what it takes of the limits. */
  #chargeFor(bin: Bin): number {
    let charge = Math.max(leastCost, bin.price);
    for (let limit = 0; limit < bin.usage.length; limit++) {
      charge += (this.#simplex.duals[this.#rows.length + limit] ?? 0) * this.#shareOfLimit(bin, limit);
    }
    return charge;
  }

  /** Returns what the best pattern found is worth for its price. */
  #explore(bin: Bin, portions: readonly Portion[], tries: number): number {
    const knapsack = this.#knapsack;
    knapsack.start(bin, portions);
    knapsack.improve(tries);
    const charge = this.#chargeFor(bin);
    if (knapsack.value > charge * 1.0001) this.#keep(bin);
    return knapsack.value / charge;
  }

  #shareOfLimit({ usage }: Bin, limit: number): number {
    return usage[limit] ? (usage[limit] ?? 0) / (this.#headroom[limit] ?? 1) : 0;
  }

  /** Two patterns with one hash would only cost the search the second. */
  #keep(bin: Bin): void {
    const hash = (this.#knapsack.hash() + this.#bins.indexOf(bin)) & 0x3fffffff;
    this.#effort.spent += 60;
    if (this.#known.has(hash)) return;
    this.#known.add(hash);
    const portions = this.#knapsack.portions();
    const rows = portions.map(({ index }) => index);
    const amounts = portions.map(({ count }) => count);
    for (let limit = 0; limit < bin.usage.length; limit++) {
      rows.push(this.#rows.length + limit);
      amounts.push(-this.#shareOfLimit(bin, limit));
    }
    if (portions.length === 0) return;
    this.#simplex.columns.push({ hash, bin, portions, cost: Math.max(leastCost, bin.price), rows, amounts });
  }

  #prune(most: number): void {
    const simplex = this.#simplex;
    const ranked = simplex.columns
      .map((column) => ({ column, ratio: simplex.worth(column) / column.cost }))
      .sort((a, b) => b.ratio - a.ratio);
    for (const { column } of ranked.slice(most)) this.#known.delete(column.hash);
    simplex.columns = ranked.slice(0, most).map(({ column }) => column);
  }
}

import { at } from "../collections.ts";
import type { Vector } from "../vector.ts";
import type { Bin, Effort, Item, Portion } from "./problem.ts";

/** Fills one bin at a time with the most valuable items that it can find. This is the planner's inner loop. */
export class Knapsack {
  /** How many of each item there are to take. */
  readonly stock: Int32Array;
  values: Float64Array;
  value = 0;
  readonly #items: readonly Item[];
  readonly #caps: readonly number[];
  readonly #effort: Effort;
  readonly #width: number;
  readonly #sizes: Float64Array;
  readonly #grouped: Uint8Array;
  readonly #free: Vector;
  readonly #perFree: Vector;
  readonly #counts: Int32Array;
  readonly #members: Int32Array;
  readonly #cappers: Int32Array;
  /** The items inside. */
  readonly #inside: number[] = [];
  /** Pairs of an item and a change in its count. */
  readonly #trail: number[] = [];
  readonly #eligible: Int32Array;
  readonly #fitting: Int32Array;
  #eligibleCount = -1;
  #market = 0;

  constructor(items: readonly Item[], caps: readonly number[], effort: Effort) {
    this.#items = items;
    this.#caps = caps;
    this.#effort = effort;
    this.#width = items[0]?.size.length ?? 0;
    this.#sizes = new Float64Array(items.length * this.#width);
    for (const [index, { size }] of items.entries()) this.#sizes.set(size, index * this.#width);
    this.#grouped = Uint8Array.from(items, ({ groups, capping }) => Number(groups.length + capping.length > 0));
    this.stock = Int32Array.from(items, ({ count }) => count);
    this.values = new Float64Array(items.length);
    this.#free = new Float64Array(this.#width);
    this.#perFree = new Float64Array(this.#width);
    this.#counts = new Int32Array(items.length);
    this.#members = new Int32Array(caps.length);
    this.#cappers = new Int32Array(caps.length);
    this.#eligible = new Int32Array(items.length);
    this.#fitting = new Int32Array(items.length);
  }

  /** Begins again, with as much of the portions as fits. */
  start(bin: Bin, portions: readonly Portion[] = []): void {
    for (let index = this.#inside.at(-1); index !== undefined; index = this.#inside.at(-1)) {
      this.#change(index, -(this.#counts[index] ?? 0));
    }
    this.#free.set(bin.room);
    this.#market = bin.market;
    this.#eligibleCount = -1;
    this.value = 0;
    for (const { index, count } of portions) this.take(index, count);
  }

  /** Returns how many of them fitted. */
  take(index: number, most: number): number {
    const count = at(this.#items, index).reach[this.#market] ? Math.min(most, this.#roomFor(index)) : 0;
    if (count > 0) this.#change(index, count);
    return count;
  }

  portions(): Portion[] {
    return this.#inside.map((index) => ({ index, count: this.#counts[index] ?? 0 }));
  }

  /** The same for the same items, in whatever order they came. */
  hash(): number {
    let hash = 0;
    for (const index of this.#inside) {
      const mixed = Math.imul(index + 1, 0x9e3779b1) ^ Math.imul(this.#counts[index] ?? 0, 0x85ebca6b);
      hash = (hash + Math.imul(mixed ^ (mixed >>> 15), 0x2c1b3c6d)) | 0;
    }
    return hash;
  }

  /** Adds items while any fits, each time the one that would make the most of the room that is left. */
  fill(forceOne = false): void {
    const sizes = this.#sizes;
    const width = this.#width;
    const perFree = this.#perFree;
    const fitting = this.#fitting;
    const counts = this.#counts;
    const grouped = this.#grouped;
    const { values, stock } = this;
    let length = this.#listEligible();
    let source = this.#eligible;
    for (let forced = forceOne; ; forced = false) {
      for (let d = 0; d < width; d++) perFree[d] = 1 / Math.max(this.#free[d] ?? 0, 1e-9);
      let kept = 0;
      let best = -1;
      let bestScore = 0;
      for (let position = 0; position < length; position++) {
        const index = source[position] ?? 0;
        let share = 0;
        for (let d = 0, offset = index * width; d < width; d++) {
          const part = (sizes[offset + d] ?? 0) * (perFree[d] ?? 0);
          if (part > share) share = part;
        }
        if (share > 1 + 1e-13 || counts[index] === stock[index]) continue;
        if (grouped[index] === 1 && this.#roomInGroups(index) <= 0) continue;
        const score = (values[index] ?? 0) / (share + 1e-12);
        if (score > bestScore) {
          best = kept;
          bestScore = score;
        }
        fitting[kept++] = index;
      }
      this.#effort.spent += length + 8;
      if (best < 0) return;
      if (forced) best = this.#effort.random(kept);
      const index = fitting[best] ?? 0;
      const room = this.#roomFor(index);
      if (room > 0) this.#record(index, Math.ceil(room / 4));
      else fitting[best] = fitting[--kept] ?? 0;
      source = fitting;
      length = kept;
    }
  }

  /** Takes a few items out and fills again, and keeps each try that gains. */
  improve(tries: number): void {
    const inside = this.#inside;
    const trail = this.#trail;
    const effort = this.#effort;
    this.fill();
    for (let left = tries; left > 0 && inside.length > 0; left--) {
      const before = this.value;
      trail.length = 0;
      for (let removals = 1 + effort.random(3); removals > 0 && inside.length > 0; removals--) {
        const index = inside[effort.random(inside.length)] ?? 0;
        this.#record(index, effort.random(3) > 0 ? -1 : -1 - effort.random(this.#counts[index] ?? 1));
      }
      this.fill(effort.random(4) > 0);
      if (this.value >= before) continue;
      for (let end = trail.length; end > 0; end -= 2) this.#change(trail[end - 2] ?? 0, -(trail[end - 1] ?? 0));
    }
    trail.length = 0;
  }

  #listEligible(): number {
    if (this.#eligibleCount >= 0) return this.#eligibleCount;
    let length = 0;
    for (let index = 0; index < this.stock.length; index++) {
      const wanted = (this.stock[index] ?? 0) > 0 && (this.values[index] ?? 0) > 0;
      if (wanted && this.#items[index]?.reach[this.#market]) this.#eligible[length++] = index;
    }
    this.#eligibleCount = length;
    return length;
  }

  #roomFor(index: number): number {
    let room = (this.stock[index] ?? 0) - (this.#counts[index] ?? 0);
    for (let d = 0; d < this.#width; d++) {
      const size = this.#sizes[index * this.#width + d] ?? 0;
      if (size > 0) room = Math.min(room, Math.floor((this.#free[d] ?? 0) / size));
    }
    return Math.max(0, this.#grouped[index] === 1 ? Math.min(room, this.#roomInGroups(index)) : room);
  }

  #roomInGroups(index: number): number {
    const { groups, capping } = at(this.#items, index);
    let room = 2 ** 30;
    for (const group of capping) if ((this.#members[group] ?? 0) > (this.#caps[group] ?? 0)) return 0;
    for (const group of groups) {
      if (this.#cappers[group] === 0 && !capping.includes(group)) continue;
      room = Math.min(room, (this.#caps[group] ?? 0) - (this.#members[group] ?? 0));
    }
    return room;
  }

  #record(index: number, change: number): void {
    this.#trail.push(index, change);
    this.#change(index, change);
  }

  #change(index: number, change: number): void {
    const before = this.#counts[index] ?? 0;
    this.#counts[index] = before + change;
    if (before === 0) this.#inside.push(index);
    else if (before + change === 0) {
      const last = this.#inside.pop() ?? 0;
      if (last !== index) this.#inside[this.#inside.indexOf(index)] = last;
    }
    this.value += change * (this.values[index] ?? 0);
    for (let d = 0; d < this.#width; d++) {
      this.#free[d] = (this.#free[d] ?? 0) - change * (this.#sizes[index * this.#width + d] ?? 0);
    }
    if (this.#grouped[index] === 0) return;
    const { groups, capping } = at(this.#items, index);
    for (const group of groups) this.#members[group] = (this.#members[group] ?? 0) + change;
    for (const group of capping) this.#cappers[group] = (this.#cappers[group] ?? 0) + change;
  }
}

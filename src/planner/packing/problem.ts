import type { Vector } from "../vector.ts";

/** Something that can be bought any number of times. */
export interface Bin {
  readonly price: number;
  readonly room: Vector;
  /** Bins of one market are open to the same items. */
  readonly market: number;
  /** What one takes of each of the problem's limits. */
  readonly usage: Vector;
}

export interface Item {
  readonly size: Vector;
  readonly count: number;
  /** By market, whether the item may go there. Equal lists are one array. */
  readonly reach: readonly boolean[];
  /** The groups that it belongs to. */
  readonly groups: readonly number[];
  /** The groups whose members it lets into its bin only up to their cap. */
  readonly capping: readonly number[];
}

/** Bin packing with prices. It knows nothing of Kubernetes. */
export interface Problem {
  readonly items: readonly Item[];
  /** Cheapest first. */
  readonly bins: readonly Bin[];
  /** By group. */
  readonly caps: readonly number[];
  readonly limits: Vector;
}

export interface Portion {
  readonly index: number;
  readonly count: number;
}

/** One bin, and how many of each item it holds. */
export interface Load {
  readonly bin: Bin;
  readonly portions: readonly Portion[];
}

/** Counts steps instead of time, so that a slow machine reaches the same plan. */
export class Effort {
  spent = 0;
  #seed = 0x9e3779b9;

  /** A whole number below `bound`, from a sequence that is the same in every run. */
  random(bound: number): number {
    this.#seed ^= this.#seed << 13;
    this.#seed ^= this.#seed >>> 17;
    this.#seed ^= this.#seed << 5;
    return (this.#seed >>> 1) % bound;
  }
}

import { at } from "../collections.ts";
import { dot, fits, type Vector } from "../vector.ts";

export interface Demand {
  readonly size: Vector;
  readonly count: number;
  /** Indexes of the supplies that it may use. */
  readonly sources: readonly number[];
}

export interface Supply {
  readonly price: number;
  readonly room: Vector;
  /** Set for nodes that exist: `price` and `room` are then their totals, and there are no more to be had. */
  readonly finite: boolean;
}

export interface Prices {
  /** For each demand, the least that one of it costs wherever it goes. */
  readonly values: Float64Array;
  /** No packing of the demands costs less. */
  readonly bound: number;
}

/**
 * Lagrangian relaxation. Put any prices on a bin's resources that add up to its price: then no item can cost less than
 * its size at the prices of its cheapest bin. Every such choice gives a valid bound, and this searches for a high one
 * by raising the price of what is in demand.
 */
export function pricesOf(
  demands: readonly Demand[],
  supplies: readonly Supply[],
  mostRounds: number,
  steps: number,
): Prices {
  const sources = demands.map(({ size, sources }) => sources.filter((index) => fits(size, at(supplies, index).room)));
  const pairs = sources.reduce((sum, { length }) => sum + length, 1);
  const rounds = Math.max(20, Math.min(mostRounds, Math.floor(steps / pairs)));
  const markets = supplies.map((supply) => new Market(supply));
  const costs = new Float64Array(supplies.length);
  let best: Prices = { values: new Float64Array(demands.length), bound: 0 };
  for (let round = 0; round < rounds; round++) {
    // Demand spreads over the nearly cheapest supplies, and less so as the prices settle.
    const [blur, pace] = [0.1 * 0.02 ** (round / rounds), 0.6 * 0.03 ** (round / rounds)];
    const values = new Float64Array(demands.length);
    let bound = 0;
    for (const [index, { size, count }] of demands.entries()) {
      const own = at(sources, index);
      let least = own.length > 0 ? Infinity : 0;
      for (let position = 0; position < own.length; position++) {
        const cost = dot(size, at(markets, own[position] ?? 0).rates);
        costs[position] = cost;
        if (cost < least) least = cost;
      }
      values[index] = least;
      bound += count * least;
      let total = 0;
      for (let position = 0; position < own.length; position++) {
        const excess = ((costs[position] ?? 0) - least) / (blur * least + 1e-15);
        // Falls fast, yet never to nothing, so that an unused supply still learns what it could be good at.
        const weight = 1 / (1 + excess * excess * (1 + excess * excess));
        costs[position] = weight;
        total += weight;
      }
      for (let position = 0; position < own.length; position++) {
        at(markets, own[position] ?? 0).order(size, (count * (costs[position] ?? 0)) / total);
      }
    }
    for (const market of markets) bound -= market.adjust(pace);
    if (bound > best.bound) best = { values, bound };
  }
  return best;
}

class Market {
  readonly rates: Vector;
  readonly #supply: Supply;
  readonly #orders: Vector;

  constructor(supply: Supply) {
    this.#supply = supply;
    this.#orders = supply.room.map(() => 0);
    this.rates = supply.room.map((amount) =>
      amount > 0 ? Math.max(supply.price, 1e-4) / amount / supply.room.length : 0,
    );
    this.#normalise();
  }

  order(size: Vector, count: number): void {
    const orders = this.#orders;
    for (let index = 0; index < orders.length; index++)
      orders[index] = (orders[index] ?? 0) + (size[index] ?? 0) * count;
  }

  /** Returns by how much the old rates valued a finite supply above its price, which the bound must give back. */
  adjust(pace: number): number {
    const { price, room, finite } = this.#supply;
    const worth = dot(this.rates, room);
    const used = finite ? 1 : dot(this.rates, this.#orders) / worth;
    for (let index = 0; index < room.length && used > 0; index++) {
      const [amount, rate] = [room[index] ?? 0, this.rates[index] ?? 0];
      if (amount <= 0) continue;
      const pressure = (this.#orders[index] ?? 0) / amount / used;
      const factor = 1 + (finite ? 2 : 1) * pace * Math.max(-0.7, Math.min(1, pressure - 1));
      this.rates[index] = Math.max(rate * factor, (finite ? 1e-6 : 1e-4 * worth) / amount);
    }
    this.#orders.fill(0);
    this.#normalise();
    return Math.max(0, worth - price);
  }

  #normalise(): void {
    const { price, room, finite } = this.#supply;
    const worth = dot(this.rates, room);
    if (worth <= 0 || (finite && worth >= price)) return;
    for (let index = 0; index < room.length; index++) this.rates[index] = ((this.rates[index] ?? 0) * price) / worth;
  }
}

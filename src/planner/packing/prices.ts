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
  if (demands.length === 0) return { values: new Float64Array(), bound: 0 };
  const sources = demands.map(({ size, sources }) => sources.filter((index) => fits(size, at(supplies, index).room)));
  const pairs = sources.reduce((sum, { length }) => sum + length, 1);
  const rounds = Math.max(20, Math.min(mostRounds, Math.floor(steps / pairs)));
  const width = demands[0]?.size.length ?? 0;
  const rates = new Float64Array(supplies.length * width);
  const orders = new Float64Array(rates.length);
  const slice = (all: Vector, index: number) => all.subarray(index * width, (index + 1) * width);
  const markets = supplies.map((supply, index) => new Market(supply, slice(rates, index), slice(orders, index)));
  const costs = new Float64Array(supplies.length);
  let best: Prices = { values: new Float64Array(demands.length), bound: 0 };
  for (let round = 0; round < rounds; round++) {
    // Demand spreads over the nearly cheapest supplies, and less so as the prices settle.
    const [blur, pace] = [0.1 * 0.02 ** (round / rounds), 0.6 * 0.03 ** (round / rounds)];
    const values = new Float64Array(demands.length);
    let bound = 0;
    for (let index = 0; index < demands.length; index++) {
      const demand = at(demands, index);
      const least = spread(demand, at(sources, index), blur, rates, orders, costs);
      values[index] = least;
      bound += demand.count * least;
    }
    for (const market of markets) bound -= market.adjust(pace);
    if (bound > best.bound) best = { values, bound };
  }
  return best;
}

/** Adds the demand to the orders of its supplies, and returns its cost at the cheapest. `shares` is scratch space. */
function spread(
  { size, count }: Demand,
  sources: readonly number[],
  blur: number,
  rates: Vector,
  orders: Vector,
  shares: Vector,
): number {
  const width = size.length;
  let least = sources.length > 0 ? Infinity : 0;
  for (let position = 0; position < sources.length; position++) {
    const offset = (sources[position] ?? 0) * width;
    let cost = 0;
    for (let d = 0; d < width; d++) cost += (size[d] ?? 0) * (rates[offset + d] ?? 0);
    shares[position] = cost;
    if (cost < least) least = cost;
  }
  let total = 0;
  for (let position = 0; position < sources.length; position++) {
    const excess = ((shares[position] ?? 0) - least) / (blur * least + 1e-15);
    // Falls fast, yet never to nothing, so that an unused supply still learns what it could be good at.
    const share = 1 / (1 + excess * excess * (1 + excess * excess));
    shares[position] = share;
    total += share;
  }
  for (let position = 0; position < sources.length; position++) {
    const offset = (sources[position] ?? 0) * width;
    const ordered = (count * (shares[position] ?? 0)) / total;
    for (let d = 0; d < width; d++) orders[offset + d] = (orders[offset + d] ?? 0) + (size[d] ?? 0) * ordered;
  }
  return least;
}

/** The prices of one supply's resources. */
class Market {
  readonly rates: Vector;
  readonly #supply: Supply;
  readonly #orders: Vector;

  constructor(supply: Supply, rates: Vector, orders: Vector) {
    const { price, room } = supply;
    this.#supply = supply;
    this.#orders = orders;
    this.rates = rates;
    rates.set(room.map((amount) => (amount > 0 ? Math.max(price, 1e-4) / amount / room.length : 0)));
    this.#normalise();
  }

  /** Returns by how much the old rates valued a finite supply above its price, which the bound must give back. */
  adjust(pace: number): number {
    const { price, room, finite } = this.#supply;
    const worth = dot(this.rates, room);
    const used = finite ? 1 : dot(this.rates, this.#orders) / worth;
    for (let index = 0; index < room.length && used > 0; index++) {
      const amount = room[index] ?? 0;
      const rate = this.rates[index] ?? 0;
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

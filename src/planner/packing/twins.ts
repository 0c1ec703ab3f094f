import { at, groupedBy, sumOf } from "../collections.ts";
import { dive, type Packing } from "./dive.ts";
import type { Effort, Load, Problem } from "./problem.ts";

/** A load below this share of its price goes back, to be packed with what the other markets leave. */
const leastEfficiency = 0.985;
const leastItems = 70;

/**
 * Zones mostly sell the same bins at the same prices. Then the items that may go to any of them can be dealt out evenly
 * at little loss, which turns one large programme into several small ones that are far quicker to solve.
 */
export function diveByTwins(problem: Problem, steps: number, effort: Effort): Packing {
  const twins = problem.limits.length === 0 ? twinsOf(problem) : [];
  if (twins.length < 2) return dive(problem, steps, effort);
  const { items } = problem;
  const stock = items.map(({ count }) => count);
  const values = new Float64Array(items.length);
  const loads: Load[] = [];
  let goal = 0;
  for (const [turn, market] of twins.entries()) {
    const reach = at(items, 0).reach.map((_, other) => other === market);
    const shares = items.flatMap((item, index) => {
      const isInside = item.reach[market] && item.reach.every((has, other) => !has || twins.includes(other));
      const turnsLeft = twins.slice(turn).filter((twin) => item.reach[twin]).length;
      // Odd ones go to the markets in turn.
      const count = isInside ? Math.floor((at(stock, index) + (index % turnsLeft)) / turnsLeft) : 0;
      return count > 0 ? [{ index, turnsLeft, item: { ...item, count, reach } }] : [];
    });
    // Rows take their members in order, so those with no other market go first.
    shares.sort((a, b) => a.turnsLeft - b.turnsLeft);
    const bins = problem.bins.filter((bin) => bin.market === market);
    const part = dive(
      { ...problem, bins, items: shares.map(({ item }) => item) },
      (0.8 * steps) / twins.length,
      effort,
    );
    for (const [position, { index }] of shares.entries()) values[index] = part.values[position] ?? 0;
    for (const { bin, portions } of part.loads) {
      const worth = sumOf(portions, ({ index, count }) => count * (part.values[index] ?? 0));
      if (worth < leastEfficiency * bin.price) continue;
      goal += worth;
      loads.push({ bin, portions: portions.map(({ index, count }) => ({ index: at(shares, index).index, count })) });
      for (const { index, count } of at(loads, loads.length - 1).portions) stock[index] = at(stock, index) - count;
    }
  }
  const left = items.map((item, index) => ({ ...item, count: at(stock, index) }));
  const rest = dive({ ...problem, items: left }, 0.2 * steps, effort);
  return {
    loads: [...loads, ...rest.loads],
    values: values.map((value, index) => value || (rest.values[index] ?? 0)),
    goal: goal + rest.goal,
  };
}

/** The largest set of markets with equal bins, when the problem is large enough to gain by splitting. */
function twinsOf({ items, bins }: Problem): number[] {
  if (items.length < leastItems) return [];
  const markets = [...groupedBy(bins, ({ market }) => market)];
  const alike = groupedBy(markets, ([, own]) => own.map(({ price, room }) => `${price} ${room}`).join(" "));
  const [largest = []] = [...alike.values()].sort((a, b) => b.length - a.length);
  return largest.length <= 8 ? largest.map(([market]) => market).sort((a, b) => a - b) : [];
}

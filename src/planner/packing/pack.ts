import { at, sumOf } from "../collections.ts";
import { addTo, fits } from "../vector.ts";
import { cheapestBin, dive } from "./dive.ts";
import { Knapsack } from "./knapsack.ts";
import { independentParts } from "./parts.ts";
import { Effort, type Load, type Portion, type Problem } from "./problem.ts";
import { diveByTwins } from "./twins.ts";

/** Cheap loads for the items, in about `steps` steps. Items stay out only when no bin or no limit has room for them. */
export function pack(problem: Problem, steps: number): Load[] {
  // Most limits are far off, and a problem without them falls apart into small ones.
  const loads = independentParts(problem).flatMap(({ part, share, restore }) =>
    packPart(part, steps * share).map(restore),
  );
  const usage = loads.reduce((sum, { bin }) => addTo(sum, bin.usage), new Float64Array(problem.limits.length));
  return fits(usage, problem.limits) ? loads : packPart(problem, steps);
}

function packPart(problem: Problem, steps: number): Load[] {
  const effort = new Effort();
  const packing = diveByTwins(problem, steps * 0.95, effort);
  const wasteOf = ({ bin, portions }: Load) =>
    bin.price - sumOf(portions, ({ index, count }) => count * (packing.values[index] ?? 0));
  let loads = [...packing.loads];
  // Rounding leaves its waste in a few bins. Packing those again with a few others often gets rid of it.
  for (let misses = 0; effort.spent < steps && misses < Math.min(40, 2 * loads.length - 2); misses++) {
    if (costOf(loads) < packing.goal * 1.002) break;
    loads = loads
      .map((load) => ({ load, waste: wasteOf(load) }))
      .sort((a, b) => b.waste - a.waste)
      .map(({ load }) => load);
    const chosen = new Set<Load>();
    const [wasteful, others] = [1 + effort.random(3), 1 + effort.random(4)];
    for (let pick = 0; pick < wasteful + others; pick++) {
      chosen.add(at(loads, effort.random(pick < wasteful ? Math.min(loads.length, 2 * pick + 2) : loads.length)));
    }
    const rest = loads.filter((load) => !chosen.has(load));
    const again = packAgain(problem, [...chosen], rest, Math.min(steps / 40, 400_000), effort);
    if (!again || costOf(again) > costOf(chosen) + 1e-9) continue;
    if (costOf(again) < costOf(chosen) - 1e-9) misses = -1;
    loads = [...rest, ...again];
  }
  return asOne(problem, loads, effort) ?? loads;
}

function costOf(loads: Iterable<Load>): number {
  return sumOf(loads, ({ bin }) => bin.price);
}

function merged(loads: readonly Load[]): Portion[] {
  const counts = new Map<number, number>();
  for (const { index, count } of loads.flatMap(({ portions }) => portions))
    counts.set(index, (counts.get(index) ?? 0) + count);
  return [...counts].map(([index, count]) => ({ index, count }));
}

function countOf(portions: readonly Portion[]): number {
  return sumOf(portions, ({ count }) => count);
}

function packAgain(problem: Problem, loads: readonly Load[], rest: readonly Load[], steps: number, effort: Effort) {
  const portions = merged(loads);
  const items = portions.map(({ index, count }) => ({ ...at(problem.items, index), count }));
  const limits = rest.reduce((left, { bin }) => addTo(left, bin.usage, -1), problem.limits.slice());
  const part = { ...problem, items, limits };
  const dived = dive(part, steps, effort).loads;
  const again = (asOne(part, dived, effort) ?? dived).map(({ bin, portions: own }) => ({
    bin,
    portions: own.map(({ index, count }) => ({ index: at(portions, index).index, count })),
  }));
  return countOf(merged(again)) === countOf(portions) ? again : undefined;
}

/** The loads in one bin, when that is allowed and costs no more. */
function asOne(problem: Problem, loads: readonly Load[], effort: Effort): Load[] | undefined {
  const portions = merged(loads);
  const bin = loads.length > 0 ? cheapestBin(problem, portions, problem.limits) : undefined;
  if (!bin || bin.price > costOf(loads) + 1e-9 || !fits(bin.usage, problem.limits)) return undefined;
  const knapsack = new Knapsack(problem.items, problem.caps, effort);
  knapsack.start(bin, portions);
  return countOf(knapsack.portions()) === countOf(portions) ? [{ bin, portions }] : undefined;
}

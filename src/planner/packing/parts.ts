import { at, distinct, groupedBy, sumOf } from "../collections.ts";
import { fits } from "../vector.ts";
import type { Bin, Load, Problem } from "./problem.ts";

export interface Part {
  readonly part: Problem;
  /** Of all items. */
  readonly share: number;
  /** Turns a load of the part into one of the whole. */
  readonly restore: (load: Load) => Load;
}

const none = new Float64Array();

/** The problem without its limits, split into sets of items that can share no bin. */
export function independentParts({ items, bins, caps }: Problem): Part[] {
  const reaches = distinct(items.map(({ reach }) => reach));
  const partOfMarket = (reaches[0] ?? []).map((_, market) => market);
  for (const reach of reaches) {
    const joined = new Set(partOfMarket.filter((_, market) => reach[market]));
    if (joined.size < 2) continue;
    for (const [market, part] of partOfMarket.entries())
      if (joined.has(part)) partOfMarket[market] = Math.min(...joined);
  }
  const binsOfPart = groupedBy(
    [...groupedBy(bins, ({ market }) => market).values()].flatMap(unbeaten),
    ({ market }) => partOfMarket[market],
  );
  const total = sumOf(items, ({ count }) => count);
  const byPart = groupedBy(items.keys(), (index) => partOfMarket[at(items, index).reach.indexOf(true)]);
  return [...byPart].map(([id, indexes]) => {
    const cheapestFirst = (binsOfPart.get(id) ?? []).sort((a, b) => a.price - b.price);
    const originals = new Map(cheapestFirst.map((bin): [Bin, Bin] => [{ ...bin, usage: none }, bin]));
    const own = indexes.map((index) => at(items, index));
    return {
      part: { items: own, bins: [...originals.keys()], caps, limits: none },
      share: sumOf(own, ({ count }) => count) / total,
      restore: ({ bin, portions }) => ({
        bin: originals.get(bin) ?? bin,
        portions: portions.map(({ index, count }) => ({ index: at(indexes, index), count })),
      }),
    };
  });
}

/** A bin that only a limit could make worth its price is of no use without limits. */
function unbeaten(cheapestFirst: readonly Bin[]): Bin[] {
  return cheapestFirst.filter(({ room }, index) => !cheapestFirst.slice(0, index).some((it) => fits(room, it.room)));
}

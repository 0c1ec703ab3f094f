import { at, groupedBy, remembered, sumOf } from "../collections.ts";
import { addTo, type Vector } from "../vector.ts";
import type { Item, Problem } from "./problem.ts";

/** Items that the linear programme takes as one. */
export interface Row extends Item {
  /** Indexes of items: those with a cap first, since fewer bins take them, and then the larger. */
  readonly members: readonly number[];
  /** Whether the members differ in size, so that `size` is their mean. */
  readonly blurred: boolean;
}

const mostGroupRows = 32;

interface Entry {
  readonly index: number;
  readonly item: Item;
  readonly count: number;
  readonly reach: number;
}

/**
 * At most about `most` rows for the items in stock. Where there would be more, it first overlooks the groups that
 * need the fewest bins, and then rounds sizes. Filling a real bin checks both again.
 */
export function rowsOf({ items, caps }: Problem, stock: Int32Array, most: number): Row[] {
  const reaches = new Map<Item["reach"], number>();
  const entries = items.flatMap((item, index): Entry[] => {
    const count = stock[index] ?? 0;
    return count > 0 ? [{ index, item, count, reach: remembered(reaches, item.reach, () => reaches.size) }] : [];
  });
  const sizeKeys = (step: number) => entries.map(({ item, reach }) => fingerprint(reach, item.size, step));
  let keys = sizeKeys(0);
  for (let step = 0.05; step < 20 && new Set(keys).size > most; step *= 1.5) keys = sizeKeys(step);

  const plain = new Set(keys).size;
  const binsNeeded = new Map<number, number>();
  for (const { item, count } of entries) {
    for (const group of item.capping) {
      const need = item.groups.includes(group) ? count / (caps[group] ?? 1) : 0;
      binsNeeded.set(group, (binsNeeded.get(group) ?? 0) + need);
    }
  }
  const ranked = [...binsNeeded].sort(([a, first], [b, second]) => second - first || a - b).map(([group]) => group);
  for (let kept = ranked.length; ; kept = Math.floor(kept / 2)) {
    const heeded = new Set(ranked.slice(0, kept));
    const heed = (groups: readonly number[]) => groups.filter((group) => heeded.has(group));
    const alike = groupedBy(entries.keys(), (position) => {
      const { groups, capping } = at(entries, position).item;
      const heededGroups = groups.length + capping.length > 0 ? `${heed(groups)} ${heed(capping)}` : " ";
      return heededGroups === " " ? keys[position] : `${keys[position]} ${heededGroups}`;
    });
    if (alike.size > Math.min(most, plain + mostGroupRows) && kept > 0) continue;
    return [...alike.values()].map((positions) =>
      rowOf(
        positions.map((position) => at(entries, position)),
        heed,
      ),
    );
  }
}

/** Equal for sizes within a factor of about e to the `step`. Were two others to collide, their row would just be blurred. */
function fingerprint(reach: number, size: Vector, step: number): number {
  let sum = reach;
  for (const amount of size) sum = sum * Math.PI + (step > 0 ? Math.round(Math.log1p(amount) / step) : amount);
  return sum;
}

function rowOf(entries: Entry[], heed: (groups: readonly number[]) => number[]): Row {
  const { item } = at(entries, 0);
  const count = sumOf(entries, (entry) => entry.count);
  const blurred = entries.some((entry) => entry.item.size.some((amount, index) => amount !== item.size[index]));
  const mean = () =>
    entries.reduce(
      (sum: Vector, it) => addTo(sum, it.item.size, it.count / count),
      item.size.map(() => 0),
    );
  const size = blurred ? mean().map(Math.round) : item.size;
  const bulk = ({ item }: Entry) => (blurred ? bulkOf(item.size, size) : 0);
  entries.sort((a, b) => b.item.capping.length - a.item.capping.length || bulk(b) - bulk(a));
  const members = entries.map(({ index }) => index);
  return { size, count, reach: item.reach, groups: heed(item.groups), capping: heed(item.capping), members, blurred };
}

/** How much larger than the mean a size is, over all resources. */
export function bulkOf(size: Vector, mean: Vector): number {
  return mean.reduce((sum, amount, index) => sum + (amount > 0 ? (size[index] ?? 0) / amount - 1 : 0), 0);
}

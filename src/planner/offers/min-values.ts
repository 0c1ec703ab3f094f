import type { InstanceType } from "../../catalog/instance-type.ts";
import { groupedBy, leastBy } from "../collections.ts";
import { labelOf, type Requirement } from "../requirements.ts";
import type { Vector } from "../vector.ts";

/** A launch must be able to choose among at least this many values of a label of instance types. */
export interface Variety {
  readonly key: string;
  readonly minValues: number;
}

export function varietiesOf(requirements: readonly Requirement[], types: readonly InstanceType[]): Variety[] {
  return requirements.flatMap(({ key, minValues = 1 }) =>
    minValues > 1 && types.some(({ labels }) => labelOf(labels, key) !== undefined) ? [{ key, minValues }] : [],
  );
}

/** The first variety that the types fall short of. It reads no more of them than it must. */
export function unmetVariety(varieties: readonly Variety[], types: Iterable<InstanceType>): Variety | undefined {
  let unmet = varieties.map((variety) => ({ variety, values: new Set<string | undefined>([undefined]) }));
  for (const { labels } of types) {
    unmet = unmet.filter(({ variety, values }) => values.add(labelOf(labels, variety.key)).size <= variety.minValues);
    if (unmet.length === 0) break;
  }
  return unmet[0]?.variety;
}

/** How much of a type may be filled, so that enough other types would hold the same pods. */
export function roomWithVariety(
  own: Vector,
  rooms: ReadonlyMap<InstanceType, Vector>,
  varieties: readonly Variety[],
): Vector {
  const room = own.slice();
  const lossWith = (other: Vector) =>
    room.reduce((loss, amount, index) => loss + (amount > 0 ? Math.max(0, 1 - (other[index] ?? 0) / amount) : 0), 0);
  for (const { key, minValues } of varieties) {
    const byValue = groupedBy(rooms, ([type]) => labelOf(type.labels, key));
    byValue.delete(undefined);
    const closest = [...byValue.values()]
      .map((entries) => leastBy(entries, ([, other]) => lossWith(other))?.[1] ?? own)
      .map((other) => ({ other, loss: lossWith(other) }))
      .sort((a, b) => a.loss - b.loss);
    for (const { other } of closest.slice(0, minValues)) {
      for (const [index, amount] of other.entries()) room[index] = Math.min(room[index] ?? 0, amount);
    }
  }
  return room;
}

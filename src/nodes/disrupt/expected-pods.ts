import { groupedBy } from "../../planner/collections.ts";
import type { Plan } from "../../planner/result.ts";
import type { PodSet, Snapshot } from "../../planner/snapshot.ts";

/**
 * The waiting pods that fit on a node that is there already, each planned onto it. A busy scheduler may take minutes
 * to place them, and if their room were consolidated meanwhile, it would have to be bought again.
 */
export async function expectedPods(
  snapshot: Snapshot,
  provision: (snapshot: Snapshot) => Promise<Plan>,
): Promise<PodSet[]> {
  const waiting = snapshot.pods.filter(({ node, plannedNode }) => (node ?? plannedNode) === undefined);
  if (waiting.length === 0) return [];
  const { keep } = await provision(snapshot);
  const places = new Map(keep.flatMap(({ name, arriving }) => arriving.map((pod) => [pod, name])));
  return waiting.flatMap((set) =>
    [...groupedBy(set.names, (pod) => places.get(pod))].flatMap(([plannedNode, names]) =>
      plannedNode === undefined ? [] : [{ ...set, names, plannedNode }],
    ),
  );
}

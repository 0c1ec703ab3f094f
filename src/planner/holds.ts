import { groupedBy } from "./collections.ts";
import type { Cause } from "./result.ts";
import type { PodSet, Snapshot, SnapshotNode } from "./snapshot.ts";

export interface NodeStanding {
  readonly nodeClaim?: string | undefined;
  readonly nodePool?: string | undefined;
  /** It has no local volume, and no pod bound to it or planned for it but those that end with it. */
  readonly empty: boolean;
  /** Why it must stay, empty or not. */
  readonly pins: readonly Cause[];
}

export function pinsOf(node: SnapshotNode | undefined, pods: readonly PodSet[]): Cause[] {
  const pins = [...(node?.pins ?? []), ...pods.flatMap(({ pins }) => pins)];
  return [...new Map(pins.map((pin) => [pin.message, pin])).values()];
}

/** By node name. A node may go without a plan when it is empty and has no pin. */
export function nodeStandings({ nodes, pods }: Snapshot): Map<string, NodeStanding> {
  const held = groupedBy(pods, ({ node, plannedNode }) => node ?? plannedNode);
  return new Map(
    nodes.map((node) => {
      const own = held.get(node.name) ?? [];
      const pins = pinsOf(node, own);
      const empty = own.every(({ resident }) => resident) && pins.every(({ rule }) => rule !== "LocalVolume");
      return [node.name, { nodeClaim: node.nodeClaim, nodePool: node.nodePool, empty, pins }];
    }),
  );
}

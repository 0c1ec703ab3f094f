import { groupedBy, sumOf } from "./collections.ts";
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

/** By node name: the nodes that stay for their pool's size. For a minimum, those are the ones with most pods. */
export function sizeHolds({ pools, nodes, pods }: Snapshot): Map<string, Cause> {
  const held = groupedBy(pods, ({ node, resident }) => (resident ? undefined : node));
  const load = ({ name }: SnapshotNode): number => sumOf(held.get(name) ?? [], ({ names }) => names.length);
  return new Map(
    pools.flatMap(({ name, fixed, minNodes = 0 }) => {
      if (!fixed && minNodes === 0) return [];
      const object = `NodePool/${name}`;
      const message = `${object} ${fixed ? "has replicas:" : "has a minimum size of"} ${minNodes}`;
      const own = nodes.filter(
        ({ nodePool, state }) => nodePool === name && state !== "deleting" && state !== "disrupted",
      );
      const kept = fixed ? own : own.sort((a, b) => load(b) - load(a)).slice(0, minNodes);
      return kept.map((node) => [node.name, { rule: "ConsolidationPolicy", object, message }] as const);
    }),
  );
}

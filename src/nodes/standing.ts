import { snapshotOf } from "../inventory/snapshot.ts";
import { type Node, PersistentVolume, PersistentVolumeClaim, type Pod } from "../kube/generated/core.ts";
import { StorageClass } from "../kube/generated/storage.ts";
import { type NodeStanding, nodeStandings } from "../planner/holds.ts";
import type { Context } from "../sdk/index.ts";
import { hasEnded } from "./pods.ts";

export const volumeKinds = [PersistentVolume, PersistentVolumeClaim, StorageClass] as const;

/** Whether each of these nodes is empty, and what pins it, as the planner sees it. By node name. */
export function standingsOf(
  nodes: readonly Node[],
  pods: readonly Pod[],
  { list }: Pick<Context<(typeof volumeKinds)[number]>, "list">,
): Map<string, NodeStanding> {
  if (nodes.length === 0) return new Map();
  const objects = {
    nodes,
    pods: pods.filter((pod) => !hasEnded(pod)),
    persistentVolumes: list(PersistentVolume),
    persistentVolumeClaims: list(PersistentVolumeClaim),
    storageClasses: list(StorageClass),
  };
  return nodeStandings(snapshotOf(objects, { instanceTypes: () => [], now: new Date() }));
}

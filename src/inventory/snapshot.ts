import type { Snapshot } from "../planner/snapshot.ts";
import type { ClusterObjects, SnapshotOptions } from "./snapshot-objects.ts";

export type { ClusterObjects, PodGroup, SnapshotOptions } from "./snapshot-objects.ts";

export function snapshotOf(_objects: ClusterObjects, { now }: SnapshotOptions): Snapshot {
  return { nowMs: now.getTime() };
}

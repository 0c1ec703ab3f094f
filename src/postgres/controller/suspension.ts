/** Fencing, hibernation and pausing: the ways in which a person stops a Cluster, or stops the operator from acting. */

import {
  everyInstance,
  fencedNames,
  isHibernating,
  isPaused,
  operationAnnotations,
} from "../../kinds/cluster-operations.ts";
import type { ConditionUpdate } from "../../sdk/index.ts";
import { nameOf, revised } from "../protocol/authority.ts";
import { isFenced } from "../protocol/fenced.ts";
import type { Change } from "./intent.ts";
import { type Observed, primaryHeldByPod } from "./observed.ts";

/** Brings the record's fence in line with the annotations. One that cannot be read lifts nothing. */
export function fenceChange({ cluster, record }: Observed): Change | undefined {
  const names = isHibernating(cluster) ? [everyInstance] : fencedNames(cluster);
  if (!names) return undefined;
  const fenced = Object.keys(record.members)
    .filter((id) => names.includes(everyInstance) || names.includes(nameOf(record, id)))
    .sort();
  if (fenced.join() === (record.fenced ?? []).join()) return undefined;
  const stopped = fenced.map((id) => nameOf(record, id)).join(", ");
  const why = isHibernating(cluster) ? "the Cluster hibernates" : `fenced from now on: ${stopped || "no instance"}`;
  return { do: "record", record: revised(record, { fenced: fenced.length > 0 ? fenced : undefined }), why };
}

/** The fence comes first: without it, a primary whose pod stops would hand over. */
export function hibernationChanges(observed: Observed): Change[] {
  const fence = fenceChange(observed);
  if (fence) return [fence];
  const kept = primaryHeldByPod(observed)?.name;
  return observed.pods
    .filter(({ metadata }) => !metadata.deletionTimestamp && metadata.name !== kept)
    .map((pod) => ({ do: "delete-pod", pod, why: "the Cluster hibernates" }));
}

export const pausedReason = `the Cluster is paused by the annotation ${operationAnnotations.reconciliationLoop}`;

/** Why no instance may be moved for now, whatever the deadline. */
export function suspension({ cluster, record }: Pick<Observed, "cluster" | "record">): string | undefined {
  if (isPaused(cluster)) return pausedReason;
  if (isHibernating(cluster))
    return `the Cluster hibernates; set the annotation ${operationAnnotations.hibernation} to off to wake it`;
  const fenced = (record.fenced ?? []).map((id) => nameOf(record, id));
  if (!isFenced(record, record.primary)) return undefined;
  return `the primary is fenced, so the Cluster takes no writes and does not fail over; fenced: ${fenced.join(", ")}`;
}

/** Argo CD shows a Cluster with this condition as suspended, so it is removed on waking. */
export function hibernationProgress(observed: Observed): ConditionUpdate | null {
  const { cluster, pods } = observed;
  if (!isHibernating(cluster)) return null;
  if (pods.length === 0) return { status: true, reason: "Hibernated", message: "the pods are gone; the volumes stay" };
  const names = pods.map(({ metadata }) => metadata.name).sort();
  const kept = primaryHeldByPod(observed)?.name;
  const message = kept
    ? `a claim of ${kept} is being deleted and would go with its pod; wake the Cluster, so that another instance takes over`
    : `still running: ${names.join(", ")}`;
  return { status: false, reason: "WaitingPodsDeletion", message };
}

import type { Pod } from "../kube/generated/core.ts";

/** A DaemonSet's pod or a static one: it belongs to its node, and ends with it. */
export function isResident({ metadata }: Pod): boolean {
  return metadata.ownerReferences?.some(({ kind }) => kind === "DaemonSet" || kind === "Node") ?? false;
}

/** Whether the scheduler has tried the pod, found no node, and is not making room for it by preemption. */
export function needsNode(pod: Pod): boolean {
  const { metadata, spec, status } = pod;
  if (spec?.nodeName || metadata.deletionTimestamp || status?.nominatedNodeName || isResident(pod)) return false;
  return isUnschedulable(pod);
}

export function isUnschedulable({ status }: Pod): boolean {
  return status?.conditions?.some(({ type, reason }) => type === "PodScheduled" && reason === "Unschedulable") ?? false;
}

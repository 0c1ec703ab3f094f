import { doNotDisruptAnnotation } from "../kinds/node-labels.ts";
import { durationMs } from "../kube/duration.ts";
import type { Pod } from "../kube/generated/core.ts";
import type { ObjectMeta } from "../kube/generated/meta.ts";
import type { PodDisruptionBudget } from "../kube/generated/policy.ts";
import { groupedBy, remembered, sortedBy } from "../planner/collections.ts";
import type { Cause } from "../planner/result.ts";
import type { Handover } from "../planner/snapshot.ts";
import { handoverAnnotations } from "../sdk/handover.ts";
import { requirementsOf, SelectorIndex } from "./snapshot-selectors.ts";

export function handoverOf({ annotations = {} }: ObjectMeta): Handover | undefined {
  const responder = annotations[handoverAnnotations.responder];
  const seconds = Number(annotations[handoverAnnotations.seconds]);
  return responder ? { responder, seconds: Math.max(0, seconds || 0) } : undefined;
}

/** The annotation is `true`, or a duration from the pod's start. */
export function refusesDisruption({ annotations }: ObjectMeta, startTime: string | undefined, nowMs: number): boolean {
  const value = annotations?.[doNotDisruptAnnotation] ?? "";
  if (!/^(\d+(\.\d+)?(ms|s|m|h))+$/.test(value)) return value === "true";
  return startTime === undefined || nowMs < Date.parse(startTime) + durationMs(value);
}

function isReady({ status, spec }: Pod): boolean {
  const ready = status?.conditions?.find(({ type }) => type === "Ready");
  return ready ? ready.status === "True" : spec?.nodeName !== undefined && status?.phase !== "Pending";
}

/** How many pods may be evicted now, and how many are healthy beyond the need. A budget from a file has no status. */
function slackOf({ spec = {}, status }: PodDisruptionBudget, pods: readonly Pod[]): { allowed: number; spare: number } {
  if (status?.expectedPods) {
    return { allowed: status.disruptionsAllowed, spare: status.currentHealthy - status.desiredHealthy };
  }
  const count = (amount: string | number = 0) =>
    typeof amount === "number" ? amount : Math.ceil((Number.parseInt(amount, 10) * pods.length) / 100);
  const needed =
    spec.maxUnavailable === undefined ? count(spec.minAvailable) : pods.length - count(spec.maxUnavailable);
  const spare = pods.filter(isReady).length - needed;
  return { allowed: spare, spare };
}

/** The pods whose eviction the API server would refuse now, each with the budget that stops it. */
export function blockedEvictions(budgets: readonly PodDisruptionBudget[], pods: readonly Pod[]): Map<Pod, Cause> {
  const index = new SelectorIndex();
  const objectOf = ({ metadata }: PodDisruptionBudget) =>
    `PodDisruptionBudget/${metadata.namespace ?? "default"}/${metadata.name}`;
  const bySelector = groupedBy(sortedBy(budgets, objectOf), ({ spec, metadata }) =>
    index.add({
      namespaces: spec?.selector ? [metadata.namespace ?? "default"] : [],
      requirements: requirementsOf(spec?.selector ?? {}),
    }),
  );
  const covered = new Map<PodDisruptionBudget, Pod[]>();
  const blocked = new Map<Pod, Cause>();
  for (const pod of budgets.length > 0 ? pods : []) {
    const { namespace = "default", labels = {}, name, deletionTimestamp } = pod.metadata;
    if (deletionTimestamp) continue;
    const own = index.matching({ namespace, labels, terminating: false }).flatMap((it) => bySelector.get(it) ?? []);
    for (const budget of own) remembered(covered, budget, () => []).push(pod);
    const [object, other] = own.map(objectOf);
    if (!object || !other || pod.status?.phase === "Pending") continue;
    const message = `Pod/${namespace}/${name} cannot be evicted, because both ${object} and ${other} cover it`;
    blocked.set(pod, { rule: "DisruptionBudget", object, message });
  }
  for (const [budget, own] of covered) {
    const { allowed, spare } = slackOf(budget, own);
    if (allowed > 0) continue;
    const object = objectOf(budget);
    const letsUnhealthyGo = budget.spec?.unhealthyPodEvictionPolicy === "AlwaysAllow" || spare >= 0;
    for (const pod of own) {
      if (blocked.has(pod) || pod.status?.phase === "Pending" || (letsUnhealthyGo && !isReady(pod))) continue;
      const message = `${object} allows no eviction of Pod/${pod.metadata.namespace ?? "default"}/${pod.metadata.name}`;
      blocked.set(pod, { rule: "DisruptionBudget", object, message });
    }
  }
  return blocked;
}

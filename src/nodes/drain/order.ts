import { disruptedTaint } from "../../kinds/node-labels.ts";
import type { Pod } from "../../kube/generated/core.ts";
import { hasEnded } from "../../kube/pod.ts";
import { isResident } from "../pods.ts";

/** How long after its grace period a pod may still be stopping before its kubelet is taken for dead. */
const stuckAfterMs = 60_000;

/**
 * The pods that must leave a node next: ordinary pods, then ordinary daemons, critical pods and critical daemons, since
 * each may need those after it to shut down. None means that the node is drained.
 */
export function nextToLeave<P extends Pod>(pods: readonly P[], taintedAtMs: number, nowMs: number): P[] {
  const leaving = allToLeave(pods, taintedAtMs, nowMs);
  const first = Math.min(...leaving.map(rank));
  return leaving.filter((pod) => rank(pod) === first);
}

export function allToLeave<P extends Pod>(pods: readonly P[], taintedAtMs: number, nowMs: number): P[] {
  return pods.filter((pod) => {
    const stuck = nowMs - Date.parse(pod.metadata.deletionTimestamp ?? "") > stuckAfterMs;
    const isStatic = pod.metadata.ownerReferences?.some(({ kind }) => kind === "Node");
    // A pod that tolerates our taint may come straight back, so a daemon is never evicted and any other only once.
    const returned = isResident(pod) || Date.parse(pod.metadata.creationTimestamp ?? "") > taintedAtMs;
    return !hasEnded(pod) && !stuck && !isStatic && !(returned && toleratesDrain(pod));
  });
}

function rank(pod: Pod): number {
  const critical = /^system-(cluster|node)-critical$/.test(pod.spec?.priorityClassName ?? "");
  return 2 * Number(critical) + Number(isResident(pod));
}

function toleratesDrain({ spec }: Pod): boolean {
  return (spec?.tolerations ?? []).some(
    ({ key, operator, value, effect }) =>
      (!effect || effect === disruptedTaint.effect) &&
      (key ? key === disruptedTaint.key && (operator === "Exists" || !value) : operator === "Exists"),
  );
}

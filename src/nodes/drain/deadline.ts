import type { NodeClaim } from "../../kinds/node-claim.ts";
import { durationMs } from "../../kube/duration.ts";
import type { Pod } from "../../kube/generated/core.ts";

export interface Deadline {
  readonly atMs: number;
  /** The most that a pod is given to stop. */
  readonly longestStopMs: number;
}

/** When a deleted claim's node goes, whatever its pods say: by its removal or its terminationGracePeriod. */
export function deadlineOf({ metadata, spec, status }: NodeClaim): Deadline | undefined {
  const deletedMs = Date.parse(metadata.deletionTimestamp ?? "");
  const graceMs = spec.terminationGracePeriod ? durationMs(spec.terminationGracePeriod) : Number.POSITIVE_INFINITY;
  const noticeMs = Date.parse(status?.removal?.deadline ?? "") - deletedMs;
  // A notice may be no longer than a pod's grace period, so half of it is kept for starting the replacement.
  if (noticeMs < graceMs) return { atMs: deletedMs + noticeMs, longestStopMs: Math.max(0, noticeMs / 2) };
  return Number.isFinite(deletedMs + graceMs) ? { atMs: deletedMs + graceMs, longestStopMs: graceMs } : undefined;
}

/** The seconds that a pod gets to stop, once it must be deleted to be gone by the deadline. Undefined until then. */
export function lastGraceSeconds({ spec }: Pod, { atMs, longestStopMs }: Deadline, nowMs: number): number | undefined {
  const stopMs = Math.min((spec?.terminationGracePeriodSeconds ?? 30) * 1000, longestStopMs);
  // Zero would forget the pod while it still runs.
  return nowMs < atMs - stopMs ? undefined : Math.max(1, Math.floor((atMs - nowMs) / 1000));
}

/** The seconds that a pod gets to stop when a volume has held its node past the deadline. */
export function lateGraceSeconds({ longestStopMs }: Deadline): number {
  return Math.max(1, Math.floor(longestStopMs / 1000));
}

/** Past the deadline: the pods that were never told to stop, and those that were told late and still have time. */
export function owedAStop<P extends Pod>(
  pods: readonly P[],
  deadline: Deadline,
  taintedAtMs: number,
  nowMs: number,
): P[] {
  return pods.filter(({ metadata: { creationTimestamp = "", deletionTimestamp, deletionGracePeriodSeconds = 0 } }) => {
    if (!deletionTimestamp) return Date.parse(creationTimestamp) <= Math.max(deadline.atMs, taintedAtMs);
    const endMs = Date.parse(deletionTimestamp);
    const wasToldLate = endMs - deletionGracePeriodSeconds * 1000 >= deadline.atMs;
    return wasToldLate && endMs > nowMs && deletionGracePeriodSeconds <= lateGraceSeconds(deadline);
  });
}

import type { Stored } from "../../kube/kind.ts";
import { type Handover, trueCondition } from "../../sdk/index.ts";
import type { Instance, Observed } from "../controller/observed.ts";
import { unschedulableMs } from "../controller/placement.ts";
import type { InstanceId } from "../protocol/wire.ts";
import { moveAnnotations } from "./annotations.ts";
import { shunsSpot } from "./avoidance.ts";
import type { Site } from "./sites.ts";

export const responderName = "postgres";

/** Drains retry within this, and a single attempt should not cost more than a start. */
export const evictionLapseMs = 120_000;

/** As long as Kubernetes leaves pods on a node that is down. A reboot takes less. */
const downForGoodMs = 300_000;

/** Somebody wants an instance off its node. */
export interface Request {
  readonly instance: Instance;
  readonly node: string;
  readonly cause: "Handover" | "Eviction" | "DrainTaint" | "NodeDown" | "NoRoom" | "Spot";
  /** The UID of the Handover. */
  readonly handover?: string | undefined;
  /** When the node goes whatever the answer. */
  readonly deadlineMs?: number | undefined;
}

/** Whether its node is known to wait. A taint or an eviction may stand for a deadline that it does not state. */
export function hasTime({ cause, deadlineMs }: Request): boolean {
  return cause === "Handover" && deadlineMs === undefined;
}

/** The Cluster whose instance has this name. */
export function clusterOf(instanceName: string): string {
  return instanceName.replace(/-\d+$/, "");
}

/** Whether its node is still meant to go. */
export function stands(handover: Handover): boolean {
  return !handover.metadata.deletionTimestamp && !trueCondition(handover, "Refused");
}

/** At most one for each instance. None is stored: when its cause has gone, so has the request. */
export function requestsOf(
  { cluster, record, instances }: Observed,
  sites: ReadonlyMap<InstanceId, Site>,
  handovers: readonly Stored<Handover>[],
  now: Date,
): Request[] {
  return instances.flatMap((instance): Request[] => {
    const site = sites.get(instance.id);
    const node = site?.node;
    if (!site || node === undefined || !record.members[instance.id]) return [];
    const asking = handovers
      .filter((each) => each.spec.pod.name === instance.name && each.spec.nodeName === node && stands(each))
      .map(({ metadata, spec }) => ({
        handover: metadata.uid,
        deadlineMs: spec.deadline === undefined ? undefined : Date.parse(spec.deadline),
      }))
      .sort((one, other) => (one.deadlineMs ?? Infinity) - (other.deadlineMs ?? Infinity) || 0);
    if (asking[0]) return [{ instance, node, cause: "Handover", ...asking[0] }];
    const attempted = Date.parse(instance.pod?.metadata.annotations?.[moveAnnotations.evictionAttempted] ?? "");
    if (Math.abs(now.getTime() - attempted) < evictionLapseMs) return [{ instance, node, cause: "Eviction" }];
    if (site.drainTaint) return [{ instance, node, cause: "DrainTaint" }];
    // Nothing removes a dead node while a claim pins it.
    const downMs = now.getTime() - (site.downSinceMs ?? Infinity);
    const isPinnedReplica = site.local && instance.pod && instance.id !== record.primary;
    if (isPinnedReplica && downMs >= downForGoodMs) return [{ instance, node, cause: "NodeDown" }];
    // Another pod can take its room while its pod is being replaced, and no new node would help.
    if (isPinnedReplica && (unschedulableMs(instance.pod, now) ?? 0) >= downForGoodMs) {
      return [{ instance, node, cause: "NoRoom" }];
    }
    // After a scale-down, a replica that is on spot too must be gone first, or it would pass for the replacement.
    const onSpot = instances.filter(({ id }) => sites.get(id)?.spot);
    const stranded =
      site.spot && onSpot.length === 1 && instance.id === record.primary && shunsSpot(cluster, instance, site);
    return stranded ? [{ instance, node, cause: "Spot" }] : [];
  });
}

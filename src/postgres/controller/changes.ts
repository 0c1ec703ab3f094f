import { isHibernating, isPaused } from "../../kinds/cluster-operations.ts";
import { grownSizeOf } from "../../kinds/cluster-storage.ts";
import { toUnits } from "../../kube/quantity.ts";
import { steerSwitchover } from "../handover/heir.ts";
import { intentOf } from "../handover/move-changes.ts";
import { nextMoves } from "../handover/next-move.ts";
import { isDown, type Scene } from "../handover/scene.ts";
import { isFenced } from "../protocol/fenced.ts";
import { nextMembership, staying } from "../protocol/membership.ts";
import { rolePatch } from "../routing.ts";
import type { Change } from "./intent.ts";
import { type Instance, isReady, type Observed, primaryHeldByPod } from "./observed.ts";
import { fenceChange, hibernationChanges } from "./suspension.ts";
import { nextReplacement, nextRestart, reasonToReplace } from "./updates.ts";

/** What the operator does next. The changes are independent, so one that fails holds up no other. */
export function nextChanges(scene: Scene, { hasTurn = true, mayLeave = true } = {}): Change[] {
  const { cluster, record, instances } = scene;
  const intent = intentOf(scene, nextMoves(scene));
  // A node autoscaler must not count on an operator that will not act.
  if (isPaused(cluster)) return intent.changes.filter((change) => change.do === "annotate-pod");
  if (isHibernating(cluster)) return hibernationChanges(scene);

  const wanted = cluster.spec.instances + (intent.spare ? 1 : 0);
  const repairs = [...instances.flatMap((instance) => repairsOf(scene, instance)), ...strayPods(scene)].filter(
    (change) => !(change.do === "share-node" && intent.keptApart.includes(change.instance.id)),
  );
  const besides = [...repairs, ...intent.changes.filter((change) => change.do !== "record")];
  // A fenced replica is being looked into, so it is not the first to go when there is one too many.
  const standings = instances.map((each) =>
    each.id !== record.primary && isFenced(record, each.id) ? { ...each, healthy: true } : each,
  );
  const membership = nextMembership(record, wanted, standings);
  const serial = Math.max(record.lastSerial, ...instances.map((instance) => instance.serial)) + 1;
  const missing = staying(record, instances).length < wanted;
  const update = (intent.moving ? undefined : nextReplacement(scene, hasTurn)) ?? nextRestart(scene);
  const departure = mayLeave ? intent.switchover : undefined;
  const next =
    fenceChange(scene) ??
    (membership && ({ do: "record", ...membership } as const)) ??
    steerSwitchover(scene, intent.moving ? departure : update?.switchover) ??
    intent.changes.find((change) => change.do === "record") ??
    (missing ? ({ do: "create-claim", serial, ...intent.spare } as const) : update?.change);
  return next ? [next, ...besides] : besides;
}

function repairsOf(observed: Scene, instance: Instance): Change[] {
  const { cluster, record } = observed;
  const { id, claim, pod } = instance;
  const state = record.members[id]?.state;
  if (state === undefined) return [];
  const remove = (why: string): Change[] =>
    pod && !pod.metadata.deletionTimestamp ? [{ do: "delete-pod", pod, why }] : [];
  if (state === "retired") {
    // While the primary's volume is going, this one may be the only copy that is left.
    if (!instance.doomed && observed.instances.find((each) => each.id === record.primary)?.doomed !== false) return [];
    // No kubelet will confirm its end. Nothing counts on it any more, and its volume is never attached again.
    const abandoned = pod?.metadata.deletionTimestamp && isDown(observed, instance);
    return [
      ...(abandoned
        ? [{ do: "delete-pod", pod, why: "its node is down", force: true } as const]
        : remove("it is retired")),
      ...(claim.metadata.deletionTimestamp ? [] : [{ do: "delete-claim", instance } as const]),
    ];
  }
  if (!pod) return instance.doomed ? [] : [{ do: "create-pod", instance }];
  if (pod.status?.phase === "Failed" || pod.status?.phase === "Succeeded") {
    return primaryHeldByPod(observed)?.id === id ? [] : remove("it has ended");
  }
  if ((instance.outdated || instance.oldAgent) && costsNothingToReplace(observed, instance)) {
    return remove(reasonToReplace(instance));
  }

  const changes: Change[] = [];
  // Only its agent knows when a chosen instance has stopped admitting clients as a replica.
  const patch = record.election?.chosen === id ? undefined : rolePatch(pod, record, id);
  if (patch) changes.push({ do: "label-pod", pod, patch });
  if (instance.mustShare) changes.push({ do: "share-node", instance });
  const asked = toUnits(claim.spec?.resources?.requests?.storage ?? 0);
  if (claim.status?.phase === "Bound" && asked < toUnits(grownSizeOf(cluster.spec.storage)))
    changes.push({ do: "grow-claim", instance });
  return changes;
}

/** A claim can go before a pod that was never scheduled. */
function strayPods({ record, instances, pods }: Observed): Change[] {
  const names = [...instances, ...Object.values(record.members)].map(({ name }) => name);
  return pods
    .filter(({ metadata }) => !names.includes(metadata.name) && !metadata.deletionTimestamp)
    .map((pod) => ({ do: "delete-pod", pod, why: "its claim is gone" }));
}

/** So that a change which broke an instance can be undone, without ever reaching a primary that still works. */
function costsNothingToReplace({ record, instances }: Observed, { id, pod, doomed, report }: Instance): boolean {
  // Its claim would go with its pod.
  if (doomed) return false;
  if (!pod?.status?.containerStatuses?.some(({ state }) => state?.running) && !isReady(pod)) return true;
  if (isReady(pod) || record.election || isFenced(record, id)) return false;
  // On a busy node a probe fails while PostgreSQL does its duty, and every pod's may fail at once.
  if (report?.state === "serving") return false;
  if (report?.state === "streaming") return instances.every((other) => other.id === id || other.healthy);
  return id !== record.primary || instances.every((other) => other.id === id || !isReady(other.pod));
}

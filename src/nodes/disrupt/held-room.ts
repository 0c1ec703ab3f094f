import type { ClusterObjects } from "../../inventory/snapshot.ts";
import type { NodeClaim } from "../../kinds/node-claim.ts";
import type { Pod } from "../../kube/generated/core.ts";
import { keyOf } from "../../kube/kind.ts";
import { groupedBy } from "../../planner/collections.ts";
import { offersHandover } from "./handovers.ts";
import { heldFor } from "./replacements.ts";

/** The API server cuts a generated name to this length, and with it perhaps the dash before the random part. */
const longestGeneratedName = 63;

/** What a pod, as `namespace/name`, has in common with the one that takes its place: `shop/db-4` follows `shop/db-1`. */
export function familyOf(pod: string): string {
  const isCut = pod.length - pod.indexOf("/") - 1 === longestGeneratedName;
  return isCut ? pod.slice(0, -5) : pod.replace(/-[^-/]*$/, "");
}

export function isLeaving({ status }: NodeClaim): boolean {
  return status?.move !== undefined && status.move.phase !== "Cancelling";
}

/**
 * The cluster as every plan must see it while nodes move. A leaving node counts as deleted, so its pods need a place,
 * and each is first given the one that its move planned. That place passes to the pod's successor.
 */
export function withMoves(objects: ClusterObjects): ClusterObjects {
  const { nodeClaims = [] } = objects;
  const leaving = nodeClaims.filter(isLeaving);
  const holding = nodeClaims.filter((claim) => heldFor(claim).length > 0 && !claim.metadata.deletionTimestamp);
  if (leaving.length + holding.length === 0) return objects;

  const all = objects.pods ?? [];
  const families = groupedBy(
    all.filter(({ metadata }) => !metadata.deletionTimestamp),
    ({ metadata }) => familyOf(keyOf(metadata)),
  );
  const succeeded = succeededPods(leaving, families);
  const pods = all.filter((pod) => !succeeded.has(pod));
  const sources = new Set(leaving.flatMap(({ status }) => status?.nodeName ?? []));
  const toMove = new Set(
    pods.flatMap(({ metadata, spec }) =>
      sources.has(spec?.nodeName ?? "") && !metadata.deletionTimestamp ? keyOf(metadata) : [],
    ),
  );
  const heldRoom = new Map(
    leaving
      .flatMap(({ status }) => status?.move?.destinations ?? [])
      .flatMap(({ pod, node }) => (toMove.has(pod) ? [[pod, node] as const] : [])),
  );
  const placeOf = (pod: Pod): string => pod.spec?.nodeName ?? "";
  const byPlace = new Map([...families].map(([family, own]) => [family, groupedBy(own, placeOf)]));
  for (const claim of holding) {
    const node = claim.status?.nodeName ?? claim.metadata.name;
    for (const [family, seats] of groupedBy(heldFor(claim), familyOf)) {
      const awaited = seats.filter((pod) => toMove.has(pod));
      const vacant = seats.length - awaited.length - (byPlace.get(family)?.get(node)?.length ?? 0);
      const successors = byPlace.get(family)?.get("")?.splice(0, Math.max(0, vacant)) ?? [];
      for (const pod of [...awaited, ...successors.map(({ metadata }) => keyOf(metadata))]) heldRoom.set(pod, node);
    }
  }
  return { ...objects, pods, heldRoom, nodeClaims: nodeClaims.map(deletedIfLeaving) };
}

/** Pods under a Handover whose replacements exist already. Finding room for both would buy a node too many. */
function succeededPods(leaving: readonly NodeClaim[], families: ReadonlyMap<string, readonly Pod[]>): Set<Pod> {
  const [succeeded, successors] = [new Set<Pod>(), new Set<Pod>()];
  const byNode = groupedBy([...families.values()].flat(), ({ spec }) => spec?.nodeName);
  for (const { status: { move, nodeName } = {} } of leaving) {
    if (!move || !nodeName) continue;
    const sinceMs = Math.floor(Date.parse(move.since) / 1000) * 1000;
    const isNew = (pod: Pod): boolean =>
      Date.parse(pod.metadata.creationTimestamp ?? "") >= sinceMs && pod.spec?.nodeName !== nodeName;
    // A Handover is made before it is recorded, and its responder may be quicker than the record.
    const isAsked = (pod: Pod): boolean =>
      (move.phase === "HandingOver" && offersHandover(pod)) ||
      (move.handovers ?? []).some(({ podUid }) => podUid === pod.metadata.uid);
    for (const original of byNode.get(nodeName)?.filter(isAsked) ?? []) {
      const family = families.get(familyOf(keyOf(original.metadata)));
      const successor = family?.find((other) => isNew(other) && !successors.has(other));
      if (!successor) continue;
      succeeded.add(original);
      successors.add(successor);
    }
  }
  return succeeded;
}

/** A forced removal's claim is left as it is given: it may be one that its volume holds back. */
function deletedIfLeaving(claim: NodeClaim): NodeClaim {
  const move = claim.status?.move;
  if (!move || !isLeaving(claim) || !isVoluntary(move.reason)) return claim;
  return { ...claim, metadata: { ...claim.metadata, deletionTimestamp: move.since } };
}

const voluntaryReasons = ["Empty", "Underutilized", "Drifted", "Expired"] as const;
export type VoluntaryReason = (typeof voluntaryReasons)[number];

export function isVoluntary(reason: string): reason is VoluntaryReason {
  return voluntaryReasons.some((each) => each === reason);
}

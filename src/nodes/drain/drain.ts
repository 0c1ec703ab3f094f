import { NodeClaim, plannedPodsOf } from "../../kinds/node-claim.ts";
import { nodeLabels } from "../../kinds/node-labels.ts";
import { NodePool } from "../../kinds/node-pool.ts";
import { type Node, PersistentVolume, Pod } from "../../kube/generated/core.ts";
import { VolumeAttachment } from "../../kube/generated/storage.ts";
import { keyOf } from "../../kube/kind.ts";
import type { Labels } from "../../kube/selector.ts";
import { namesNode } from "../../kube/volume.ts";
import { type Context, Handover, isApiError, type Stored, trueCondition } from "../../sdk/index.ts";
import { setTaintedToGo, taintedAtMs, taintSettleMs } from "../claims.ts";
import { answersTo, isBeingHandedOver, isPastHandoverCap } from "../disrupt/handovers.ts";
import { inParallel } from "../in-parallel.ts";
import { isInterrupted } from "../lifecycle/removal.ts";
import { isNoticeAnswered } from "../provision/displaced.ts";
import { livePodsOn, standingKinds } from "../standing.ts";
import { type Deadline, deadlineOf, lastGraceSeconds, lateGraceSeconds, owedAStop } from "./deadline.ts";
import { type Holds, holdsOn } from "./holds.ts";
import { allToLeave, nextToLeave } from "./order.ts";

export const drainKinds = [...standingKinds, NodeClaim, NodePool, Handover, VolumeAttachment] as const;
export const drainRules = [
  { apiGroups: [""], resources: ["pods/eviction"], verbs: ["create"] },
  { apiGroups: [""], resources: ["pods"], verbs: ["delete"] },
];
export type DrainContext = Context<(typeof drainKinds)[number], typeof Node>;

export interface Blocker {
  readonly reason: "LocalVolume" | "Handover" | "DoNotDisrupt" | "EvictionRefused" | "Draining";
  readonly message: string;
}

/** A machine keeps its disks even if its Node was deleted by force. */
interface Unregistered {
  readonly name: string;
  readonly labels: Labels;
}

/**
 * Takes the next step in emptying a node. Undefined means that it may go. That is never so while it holds a local
 * volume, whatever the deadline: only a provider that takes the machine back ends such a wait.
 */
export async function drain(
  claim: NodeClaim | undefined,
  node: Stored<Node> | Unregistered,
  context: DrainContext,
): Promise<Blocker | undefined> {
  const holds = holdsOn(claim, "metadata" in node ? node : standIn(node, context), context);
  const [volume] = holds.volumes;
  const held: Blocker | undefined = volume && {
    reason: "LocalVolume",
    message: `${volume.message}. The node goes once that volume is deleted.`,
  };
  if (!("metadata" in node)) return held;
  const moving = claim && handoverUnderWay(claim, holds, context);
  const staying = held && !isInterrupted(claim);
  // Unless it is being moved, the volume's pod can run nowhere else, so it must be able to start here again.
  await setTaintedToGo(node, !staying || moving !== undefined, context);
  if (staying) return moving ?? held;
  const blocker = await removePods(claim, node, holds, context);
  return held ? (moving ?? blocker ?? held) : blocker?.reason === "Draining" ? (moving ?? blocker) : blocker;
}

/** The labels by which volume drivers name a node went with its Node object. */
function standIn({ name, labels }: Unregistered, { list }: DrainContext): Node {
  const terms = list(PersistentVolume).flatMap(({ spec }) => spec?.nodeAffinity?.required?.nodeSelectorTerms ?? []);
  const keys = terms.flatMap(({ matchExpressions = [] }) => matchExpressions.filter(namesNode).map(({ key }) => key));
  const names = Object.fromEntries([nodeLabels.hostname, ...keys].map((key) => [key, name]));
  return { apiVersion: "v1", kind: "Node", metadata: { name, labels: { ...labels, ...names } } };
}

function handoverUnderWay(claim: NodeClaim, { pods }: Holds, context: DrainContext): Blocker | undefined {
  if (isPastHandoverCap(claim, context, Date.now())) return undefined;
  const awaited = answersTo(claim, context).find(({ state }) => state === "Awaited");
  if (awaited) return { reason: "Handover", message: awaited.message };
  const pod = pods.find((each) => isBeingHandedOver(claim, each, context));
  return pod && { reason: "Handover", message: `Pod/${keyOf(pod.metadata)} is to be handed over` };
}

async function removePods(
  claim: NodeClaim | undefined,
  node: Stored<Node>,
  { pods, volumes, discarded, doNotDisrupt }: Holds,
  context: DrainContext,
): Promise<Blocker | undefined> {
  const [sinceMs, nowMs] = [taintedAtMs(node), Date.now()];
  const deadline = claim && deadlineOf(claim);
  const isOverdue = deadline !== undefined && nowMs >= deadline.atMs;
  if (isOverdue && claim?.status?.removal) return undefined;
  const settling: Blocker = { reason: "Draining", message: "no new pod is admitted" };
  if (sinceMs === undefined) return settling;
  if (isOverdue) {
    return stopLate(owedAStop(allToLeave(pods, sinceMs, nowMs), deadline, sinceMs, nowMs), deadline, context);
  }
  const next = new Set(nextToLeave(pods, sinceMs, nowMs));
  if (next.size === 0) {
    const quiet =
      nowMs - sinceMs >= taintSettleMs && allToLeave(await livePodsOn(node, context), sinceMs, nowMs).length === 0;
    return quiet ? undefined : settling;
  }
  const awaitsRoom = claim && isInterrupted(claim) ? replacementsAwaited(claim, context) : () => false;
  const awaitsOwners = claim !== undefined && (volumes.length > 0 || !isPastHandoverCap(claim, context, nowMs));
  let blocker: Blocker = { reason: "Draining", message: `waiting for ${next.size} of its pods to stop` };
  await inParallel(allToLeave(pods, sinceMs, nowMs), async (pod) => {
    const handedOver = awaitsOwners && isBeingHandedOver(claim, pod, context);
    // It may be the source of the copy that saves the volume, and its responder will delete it.
    if (pod.metadata.deletionTimestamp || (handedOver && volumes.length + discarded.length > 0)) return;
    const graceSeconds = deadline && lastGraceSeconds(pod, deadline, nowMs);
    if (graceSeconds) return deleteInTime(pod, graceSeconds, context);
    if (handedOver || !next.has(pod) || awaitsRoom(pod)) return;
    const pin = doNotDisrupt.find(({ object }) => object === `Pod/${keyOf(pod.metadata)}`);
    const refusal: Blocker | undefined = pin
      ? { reason: "DoNotDisrupt", message: pin.message }
      : await evict(pod, context);
    blocker = refusal ?? blocker;
  });
  return blocker;
}

/** Nothing is evicted while a volume holds the node, so the deadline may pass with every pod still running. */
async function stopLate(
  pods: readonly Stored<Pod>[],
  deadline: Deadline,
  context: DrainContext,
): Promise<Blocker | undefined> {
  const running = pods.filter(({ metadata }) => !metadata.deletionTimestamp);
  await inParallel(running, (pod) => deleteInTime(pod, lateGraceSeconds(deadline), context));
  return pods.length > 0
    ? { reason: "Draining", message: `waiting for ${pods.length} of its pods to stop` }
    : undefined;
}

/** Under a notice, a pod serves on while the node that is to take it starts. */
function replacementsAwaited(claim: NodeClaim, { list }: DrainContext): (pod: Pod) => boolean {
  // Should the answer never come, each pod is still stopped in time for the deadline.
  if (!isNoticeAnswered(claim)) return () => true;
  const starting = list(NodeClaim).filter(
    (other) => !other.metadata.deletionTimestamp && !trueCondition(other, "Initialized"),
  );
  const planned = new Set(starting.flatMap((other) => plannedPodsOf(other) ?? []));
  return (pod) => planned.has(keyOf(pod.metadata));
}

async function deleteInTime(pod: Stored<Pod>, mostSeconds: number, context: DrainContext): Promise<void> {
  const { metadata, spec } = pod;
  const gracePeriodSeconds = Math.min(mostSeconds, spec?.terminationGracePeriodSeconds || 1);
  try {
    await context.client.delete(Pod, metadata, { uid: metadata.uid, gracePeriodSeconds, signal: context.signal });
  } catch (error) {
    if (isApiError(error, 409)) return;
    throw error;
  }
  const message = `deleted without regard to disruption budgets, so as to stop before Node ${spec?.nodeName} goes`;
  context.event("DeadlineReached", message, { on: pod, warning: true });
}

async function evict(pod: Stored<Pod>, { client, signal }: DrainContext): Promise<Blocker | undefined> {
  const { name, namespace, uid } = pod.metadata;
  const body = {
    apiVersion: "policy/v1",
    kind: "Eviction",
    metadata: { name, namespace },
    deleteOptions: { preconditions: { uid } },
  };
  try {
    await client.request({
      method: "POST",
      path: client.pathOf(Pod, pod.metadata, "eviction"),
      body,
      signal,
      retry: false,
    });
  } catch (error) {
    // 429 is a budget's no; 500 is what a pod under two budgets gets.
    if (isApiError(error, 429, 500))
      return { reason: "EvictionRefused", message: `Pod ${namespace}/${name}: ${error.message}` };
    if (!isApiError(error, 404, 409)) throw error;
  }
  return undefined;
}

import { handoverOf } from "../../inventory/snapshot-evictions.ts";
import type { NodeClaim } from "../../kinds/node-claim.ts";
import { nodeLabels } from "../../kinds/node-labels.ts";
import type { AskedHandover } from "../../kinds/node-move.ts";
import { NodePool } from "../../kinds/node-pool.ts";
import type { Pod } from "../../kube/generated/core.ts";
import { hasEnded } from "../../kube/pod.ts";
import { type Context, Handover, handoverTiming, trueCondition } from "../../sdk/index.ts";
import { isResident } from "../pods.ts";
import { settingsOf } from "./settings.ts";

export interface Answer {
  readonly asked: AskedHandover;
  readonly state: "Awaited" | "Completed" | "Refused" | "Silent" | "Deleted";
  readonly message: string;
  /** When it was completed or refused. */
  readonly atMs?: number;
  readonly retryAtMs?: number;
}

type Reader = Pick<Context<typeof Handover>, "get">;

/** Whether the pod's owner offers to move it. */
export function offersHandover(pod: Pod): boolean {
  const { metadata } = pod;
  return handoverOf(metadata) !== undefined && !metadata.deletionTimestamp && !hasEnded(pod) && !isResident(pod);
}

export function answerOf(asked: AskedHandover, handover: Handover | undefined, nowMs: number): Answer {
  const about = `the Handover of Pod/${asked.namespace}/${asked.pod}`;
  // A tenant can make a Handover of the same name, but not one of the same UID.
  if (handover?.metadata.uid !== asked.uid || handover.metadata.deletionTimestamp) {
    return { asked, state: "Deleted", message: `${about} was deleted` };
  }
  const { status, spec, metadata } = handover;
  const detail = status?.message ? `: ${status.message.slice(0, 500)}` : "";
  const [refused, completed] = [trueCondition(handover, "Refused"), trueCondition(handover, "Completed")];
  if (refused) {
    const [atMs, retryAtMs] = [Date.parse(refused.lastTransitionTime), Date.parse(status?.retryAfter ?? "")];
    const message = `${spec.responder} refused ${about}${detail}`;
    return { asked, state: "Refused", message, atMs, ...(retryAtMs && { retryAtMs }) };
  }
  if (completed) {
    return { asked, state: "Completed", message: `${about} is done`, atMs: Date.parse(completed.lastTransitionTime) };
  }
  const heardMs = Date.parse(status?.heartbeat ?? "") || Date.parse(metadata.creationTimestamp ?? "");
  if (Math.abs(nowMs - heardMs) > handoverTiming.silenceMs) {
    const message = `the responder ${spec.responder} has said nothing of ${about} for ${handoverTiming.silenceMs / 1000} s; is its operator running?`;
    return { asked, state: "Silent", message };
  }
  return { asked, state: "Awaited", message: `waiting for ${about}${detail}` };
}

/** How each Handover that the claim records stands. */
export function answersTo({ status }: NodeClaim, { get }: Reader): Answer[] {
  const nowMs = Date.now();
  return (status?.move?.handovers ?? []).map((asked) =>
    answerOf(asked, get(Handover, asked.name, asked.namespace), nowMs),
  );
}

/** Whether a deleted claim has waited for its Handovers for as long as its pool allows. */
export function isPastHandoverCap(
  { metadata }: NodeClaim,
  { get }: Pick<Context<typeof NodePool>, "get">,
  nowMs: number,
): boolean {
  const { handoverTimeoutMs } = settingsOf(get(NodePool, metadata.labels?.[nodeLabels.nodePool] ?? ""), undefined);
  return nowMs - Date.parse(metadata.deletionTimestamp ?? "") > handoverTimeoutMs;
}

/** Whether a drain must leave the pod to its responder, which has been asked or is about to be. */
export function isBeingHandedOver(claim: NodeClaim, pod: Pod, context: Reader): boolean {
  const answer = answersTo(claim, context).find(({ asked }) => asked.podUid === pod.metadata.uid);
  return answer ? answer.state === "Awaited" : offersHandover(pod);
}

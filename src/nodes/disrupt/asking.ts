import { randomBytes } from "node:crypto";
import { handoverOf } from "../../inventory/snapshot-evictions.ts";
import { NodeClaim } from "../../kinds/node-claim.ts";
import type { AskedHandover, NodeMove } from "../../kinds/node-move.ts";
import type { Pod } from "../../kube/generated/core.ts";
import { controllerOf } from "../../kube/kind.ts";
import { type Context, type DeepReadonly, Handover, isApiError, type Stored, trueCondition } from "../../sdk/index.ts";
import { inParallel } from "../in-parallel.ts";

type AskingContext = Pick<Context<never, typeof Handover | typeof NodeClaim>, "list" | "create" | "patch" | "remove">;

export function newId(): string {
  return randomBytes(4).toString("hex");
}

/** One compare-and-swap. Each field that the move leaves out is removed. */
export function recordMove(
  claim: Stored<NodeClaim>,
  move: DeepReadonly<NodeMove> | null,
  { patch }: Pick<AskingContext, "patch">,
): Promise<Stored<NodeClaim>> {
  const absent = { replacements: null, hourlyPriceBefore: null, destinations: null, handovers: null };
  return patch(NodeClaim, claim, { status: { move: move && { ...absent, ...move } } }, { subresource: "status" });
}

/** The Handovers that were made for this claim, recorded or not. */
export function handoversFor(
  { metadata, status }: NodeClaim,
  { list }: Pick<AskingContext, "list">,
): Stored<Handover>[] {
  return list(Handover, { namespace: "", fields: { "spec.nodeName": status?.nodeName ?? metadata.name } }).filter(
    (handover) => !handover.metadata.deletionTimestamp && controllerOf(handover.metadata)?.uid === metadata.uid,
  );
}

/** Those that a crash kept out of the record. Their responders are at work, and their pods may have gone already. */
export function unrecordedHandovers(claim: NodeClaim, context: Pick<AskingContext, "list">): AskedHandover[] {
  const recorded = new Set(claim.status?.move?.handovers?.map(({ uid }) => uid));
  return handoversFor(claim, context)
    .filter(({ metadata }) => !recorded.has(metadata.uid))
    .map(recordOf);
}

function recordOf({ metadata: { namespace = "default", name, uid }, spec }: Stored<Handover>): AskedHandover {
  return { namespace, name, uid, pod: spec.pod.name, podUid: spec.pod.uid };
}

/**
 * Makes a Handover for each pod, and then records them. One that was made just before a crash is recorded now, so that
 * its responder need not start again. Returns why a pod could not be asked for, if one could not.
 */
export async function ask(
  claim: Stored<NodeClaim>,
  move: DeepReadonly<NodeMove>,
  pods: readonly Stored<Pod>[],
  context: AskingContext,
): Promise<string | undefined> {
  const open = handoversFor(claim, context).filter((handover) => !trueCondition(handover, "Refused"));
  const asked: AskedHandover[] = [];
  let refusal: string | undefined;
  await inParallel(pods, async (pod) => {
    const { name, namespace = "default", uid: podUid } = pod.metadata;
    try {
      const made = open.find(({ spec }) => spec.pod.uid === podUid);
      asked.push(recordOf(made ?? (await create(claim, move.reason, pod, context))));
    } catch (error) {
      // A quota, an admission policy, a namespace that is going, or an annotation that names no possible responder.
      if (!isApiError(error, 400, 403, 422)) throw error;
      refusal = `no Handover could be made for Pod/${namespace}/${name}: ${error.message}`;
    }
  });
  if (asked.length > 0) await recordMove(claim, { ...move, handovers: [...(move.handovers ?? []), ...asked] }, context);
  return refusal;
}

function create(
  claim: Stored<NodeClaim>,
  reason: string,
  pod: Stored<Pod>,
  context: AskingContext,
): Promise<Stored<Handover>> {
  const { name, namespace, uid } = pod.metadata;
  const { apiVersion, kind, metadata, status } = claim;
  return context.create(Handover, {
    metadata: {
      name: `${name.slice(0, 200).replace(/[.-]+$/, "")}-${newId()}`,
      namespace,
      ownerReferences: [{ apiVersion, kind, name: metadata.name, uid: metadata.uid, controller: true }],
    },
    spec: {
      pod: { name, uid },
      nodeName: pod.spec?.nodeName ?? "",
      responder: handoverOf(pod.metadata)?.responder ?? "",
      reason,
      deadline: status?.removal?.deadline,
    },
  });
}

import { NodeClaim, plannedPodsOf } from "../../kinds/node-claim.ts";
import { moveAnnotations } from "../../kinds/node-move.ts";
import { minNodesOf } from "../../kinds/pool-size.ts";
import { Pod } from "../../kube/generated/core.ts";
import { controllerOf, keyOf } from "../../kube/kind.ts";
import { Handover } from "../../sdk/index.ts";
import { inParallel } from "../in-parallel.ts";
import { standingsOf } from "../standing.ts";
import { dueOf, type Member, moveOf, type PoolFleet } from "./fleet.ts";
import { isPastHandoverCap } from "./handovers.ts";
import { familyOf, isLeaving } from "./held-room.ts";
import { isFixed } from "./holds.ts";
import type { DisruptionContext } from "./observe.ts";
import { heldFor, replacedBy } from "./replacements.ts";
import { amend } from "./start.ts";

/** A replacement that no move names any more. */
export interface Spare {
  readonly spareForMs: number;
  /** Whether a node that it was to replace has gone. */
  readonly hasReplaced: boolean;
  /** Its pool has `replicas` or a minimum. */
  readonly isOfSizedPool: boolean;
  /** It holds no pod and no volume. */
  readonly isEmpty: boolean;
  /** A pod of a workload that it holds room for has no node yet. */
  readonly isAwaited: boolean;
  /** Another move, or a waiting pod, has been planned onto it. */
  readonly isPromised: boolean;
  /** A responder has yet to clean up for a node that it was to replace, and so a copy may still be on its way. */
  readonly isRetreating: boolean;
  /** It is the surge node of a fixed pool's node that is still to go. To join the pool would push a node out. */
  readonly awaitsRetry: boolean;
}

/** For evicted pods to be made again and placed. */
const arrivalMs = 30_000;
/** For a responder to take back what it put on the node of a move that was called off. */
const retreatMs = 120_000;

/** A replacement that serves joins its pool. One that does not is removed, whatever the pool's policy and budgets. */
export function nextReleaseStep(spare: Spare): "wait" | "keep" | "remove" {
  const { spareForMs, hasReplaced, isOfSizedPool, isEmpty, isAwaited, isPromised, isRetreating, awaitsRetry } = spare;
  if (hasReplaced) {
    if (isAwaited && spareForMs < arrivalMs) return "wait";
    return isEmpty && !isPromised && !isOfSizedPool ? "remove" : "keep";
  }
  const isUnused = isEmpty && !isPromised;
  if (spareForMs < retreatMs && (isRetreating || !isUnused)) return "wait";
  return isUnused ? "remove" : awaitsRetry ? "wait" : "keep";
}

/** Ends what moves leave behind: their replacements' special standing, and the Handovers of nodes that are gone. */
export class Release {
  #spareSinceMs = new Map<string, number>();

  /** Returns whether some replacement still waits. */
  async run(fleets: readonly PoolFleet[], context: DisruptionContext): Promise<boolean> {
    const members = fleets.flatMap(({ members }) => members);
    const nowMs = Date.now();
    // A volume can hold a deleted node for months, which its replacement must not spend waiting.
    const leaving = members
      .filter(({ claim }) => isLeaving(claim) && !isPastHandoverCap(claim, context, nowMs))
      .flatMap((member) => moveOf(member) ?? []);
    const named = new Set(leaving.flatMap(({ replacements = [] }) => replacements));
    const promised = new Set(leaving.flatMap(({ destinations = [] }) => destinations.map(({ node }) => node)));
    const isSpare = ({ claim }: Member): boolean =>
      replacedBy(claim).length > 0 && !named.has(claim.metadata.name) && !claim.metadata.deletionTimestamp;
    const spares = fleets.flatMap(({ pool, members }) => members.filter(isSpare).map((member) => ({ pool, member })));
    this.#spareSinceMs = new Map(spares.map(({ member: { name } }) => [name, this.#spareSinceMs.get(name) ?? nowMs]));
    const unbound = spares.length > 0 ? context.list(Pod, { fields: { "spec.nodeName": "" } }) : [];
    const unboundKeys = new Set(unbound.map(({ metadata }) => keyOf(metadata)));
    const waiting = new Set([...unboundKeys].map(familyOf));
    const handovers = context.list(Handover);
    const asking = new Set(handovers.map(({ metadata }) => controllerOf(metadata)?.name));

    await inParallel(spares, async ({ pool, member }) => {
      const { name, claim, node, pods } = member;
      const originals = replacedBy(claim).map((original) => context.get(NodeClaim, original));
      const hasReplaced = originals.some((original) => !original || original.metadata.deletionTimestamp);
      // A further try that counts on it may be called off too, and then needs the same time to retreat.
      if (!hasReplaced && promised.has(name)) this.#spareSinceMs.set(name, nowMs);
      const step = nextReleaseStep({
        spareForMs: nowMs - (this.#spareSinceMs.get(name) ?? nowMs),
        hasReplaced,
        isOfSizedPool: isFixed(pool) || Boolean(minNodesOf(pool)),
        isEmpty:
          pods.length === 0 && (!node || standingsOf([{ claim, node, pods }], context).get(name)?.empty === true),
        isAwaited: heldFor(claim).some((pod) => waiting.has(familyOf(pod))),
        isPromised: promised.has(name) || (plannedPodsOf(claim) ?? []).some((pod) => unboundKeys.has(pod)),
        isRetreating: replacedBy(claim).some((original) => asking.has(original)),
        awaitsRetry: isFixed(pool) && originals.some((original) => original && dueOf(original, nowMs)),
      });
      if (step !== "wait") await end(member, step, context);
    });
    const orphans = handovers.filter(({ metadata }) => {
      const owner = controllerOf(metadata);
      if (owner?.kind !== NodeClaim.kind || metadata.deletionTimestamp) return false;
      return context.get(NodeClaim, owner.name)?.metadata.uid !== owner.uid;
    });
    await inParallel(orphans, (handover) => context.remove(Handover, handover));
    return spares.length > 0;
  }
}

async function end(member: Member, step: "keep" | "remove", context: DisruptionContext): Promise<void> {
  const annotations = { [moveAnnotations.replaces]: null, [moveAnnotations.heldFor]: null };
  const isDone = await amend(
    member,
    () => true,
    (claim) =>
      step === "keep"
        ? context.patch(NodeClaim, claim, { metadata: { annotations } })
        : context.remove(NodeClaim, claim),
    context,
  );
  if (!isDone || step === "keep") return;
  const message = `it was launched to replace ${replacedBy(member.claim).join(", ")}, and is not needed`;
  context.event("ReplacementRemoved", message, { on: member.claim });
}

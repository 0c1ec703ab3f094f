import type { NodeClaim } from "../../kinds/node-claim.ts";
import { Pod } from "../../kube/generated/core.ts";
import { type Context, Handover, type Stored } from "../../sdk/index.ts";
import { inParallel } from "../in-parallel.ts";
import { ask, handoversFor, newId, recordMove } from "./asking.ts";
import { type Answer, answersTo, offersHandover } from "./handovers.ts";

type ForcedContext = Context<typeof Pod, typeof Handover | typeof NodeClaim>;

const usualRetryMs = 60_000;
const retryRangeMs = { least: 5000, most: 3_600_000 };

/** When to make a new Handover in place of this one; never, if it stands. */
export function askAgainAtMs(
  { state, atMs = 0, retryAtMs = atMs + usualRetryMs }: Answer,
  hasDeadline: boolean,
): number {
  if (state === "Deleted") return 0;
  if (state !== "Refused") return Number.POSITIVE_INFINITY;
  return Math.max(atMs + retryRangeMs.least, hasDeadline ? 0 : Math.min(retryAtMs, atMs + retryRangeMs.most));
}

/**
 * Asks for the pods of a NodeClaim that has been deleted. Nothing calls that off, so a refusal only means asking again
 * later. The drain decides how long to wait. Returns how soon to look again.
 */
export async function askUntilGone(claim: Stored<NodeClaim>, context: ForcedContext): Promise<number | undefined> {
  const { nodeName, removal, move: known } = claim.status ?? {};
  if (!nodeName) return undefined;
  const nowMs = Date.now();
  const deadline = removal?.deadline;
  const answers = answersTo(claim, context);
  const standing = answers.filter((answer) => askAgainAtMs(answer, deadline !== undefined) > nowMs);
  const handovers = standing.map(({ asked }) => asked);
  const unasked = context
    .list(Pod, { fields: { "spec.nodeName": nodeName } })
    .filter((pod) => offersHandover(pod) && !handovers.some(({ podUid }) => podUid === pod.metadata.uid));

  const isUnderWay = known?.phase === "HandingOver";
  const move = {
    id: newId(),
    ...known,
    reason: removal?.reason ?? (isUnderWay ? known.reason : "Deleted"),
    phase: "HandingOver",
    since: isUnderWay ? known.since : new Date(nowMs).toISOString(),
    handovers,
  } as const;
  await inParallel(handoversFor(claim, context), async (handover) => {
    const isRecorded = handovers.some(({ uid }) => uid === handover.metadata.uid);
    const isLapsed = answers.some(({ asked }) => asked.uid === handover.metadata.uid);
    const isWanted = unasked.some(({ metadata }) => metadata.uid === handover.spec.pod.uid);
    if (!isRecorded && (isLapsed || !isWanted)) await context.remove(Handover, handover);
    else if (deadline && handover.spec.deadline !== deadline) {
      await context.patch(Handover, handover, { spec: { deadline, reason: move.reason } }, { blind: true });
    }
  });
  if (unasked.length > 0) {
    const refusal = await ask(claim, move, unasked, context);
    if (refusal) context.event("HandoverFailed", refusal, { warning: true });
    return retryRangeMs.least;
  }
  if (known && (!isUnderWay || known.reason !== move.reason || standing.length < answers.length)) {
    await recordMove(claim, move, context);
  }
  for (const { state, message } of standing) {
    if (state === "Refused" || state === "Silent") context.event(`Handover${state}`, message, { warning: true });
  }
  return standing.some(({ state }) => state !== "Completed") ? retryRangeMs.least : undefined;
}

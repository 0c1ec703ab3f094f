import type { NodeClaim } from "../../kinds/node-claim.ts";
import type { Setback } from "../../kinds/node-move.ts";
import type { NodePool } from "../../kinds/node-pool.ts";
import type { Hold } from "./fleet.ts";

const firstWaitMs = 30_000;
const shortestWaitMs = 5000;
const longestWaitMs = 3_600_000;

/** These say nothing against trying again. */
const blameless = ["Paused", "NoLongerDrifted", "PodArrived", "DoNotDisrupt", "BudgetExhausted"];

export const replacementFailed = "ReplacementFailed";

/** What to record when a move is called off. The wait doubles with each setback that is not blameless. */
export function setbackFor(claim: NodeClaim, pool: NodePool | undefined, hold: Hold, nowMs: number): Setback {
  const { reason, message, untilMs } = hold;
  const last = claim.status?.setback;
  const poolGeneration = pool?.metadata.generation;
  const isBlameless = blameless.includes(reason);
  const count = (last && last.poolGeneration === poolGeneration ? last.count : 0) + (isBlameless ? 0 : 1);
  const doubledMs = firstWaitMs * 2 ** (count - 1);
  // Each try may buy a machine, so a responder can shorten only the first wait.
  const wantedMs = untilMs === undefined ? doubledMs : Math.max(untilMs - nowMs, count > 1 ? doubledMs : 0);
  const waitMs = isBlameless ? 0 : Math.min(Math.max(wantedMs, shortestWaitMs), longestWaitMs);
  const until = new Date(nowMs + waitMs).toISOString();
  return { reason, message, move: claim.status?.move?.reason ?? "", until, count, poolGeneration };
}

/** The claim's last setback, while it stands in the way of another move. */
export function standingSetback({ status }: NodeClaim, pool: NodePool, nowMs: number): Hold | undefined {
  const setback = status?.setback;
  const untilMs = Date.parse(setback?.until ?? "");
  if (!setback || !(untilMs > nowMs) || setback.poolGeneration !== pool.metadata.generation) return undefined;
  const message = `its last move was called off: ${setback.message}. The next try is at ${setback.until}`;
  return { reason: setback.reason, message, untilMs };
}

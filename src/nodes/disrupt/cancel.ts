import { NodeClaim } from "../../kinds/node-claim.ts";
import type { NodePool } from "../../kinds/node-pool.ts";
import type { Context, Stored } from "../../sdk/index.ts";
import type { Hold } from "./fleet.ts";
import type { DisruptionMetrics } from "./metrics.ts";
import { setbackFor } from "./setbacks.ts";

/** One write settles that the move is off and why. Undoing it follows from that record, whatever crashes. */
export async function cancelMove(
  { claim, pool }: { readonly claim: Stored<NodeClaim>; readonly pool: NodePool | undefined },
  hold: Hold,
  metrics: DisruptionMetrics,
  { patch, event, log }: Pick<Context<never, typeof NodeClaim>, "patch" | "event" | "log">,
): Promise<void> {
  const nowMs = Date.now();
  const setback = setbackFor(claim, pool, hold, nowMs);
  const move = { phase: "Cancelling", since: new Date(nowMs).toISOString() } as const;
  await patch(NodeClaim, claim, { status: { move, setback } }, { subresource: "status" });
  const message = `Node ${claim.status?.nodeName} stays: ${hold.message}`;
  event("DisruptionCancelled", message, { on: claim, warning: true });
  log.info({ claim: claim.metadata.name, reason: hold.reason }, message);
  metrics.cancelled(claim, hold.reason);
}

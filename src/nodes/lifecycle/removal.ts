import { NodeClaim } from "../../kinds/node-claim.ts";
import type { Context, Stored } from "../../sdk/index.ts";

export interface Removal {
  readonly reason: "Interrupted" | "Unhealthy";
  readonly message: string;
  readonly deadlineMs: number;
}

/**
 * Has a node go by a deadline, whatever its pool's budgets say. This one write is the decision: the lifecycle
 * controller deletes each claim that carries it.
 */
export async function orderRemoval(
  claim: Stored<NodeClaim>,
  { reason, message, deadlineMs }: Removal,
  { patch }: Pick<Context<never, typeof NodeClaim>, "patch">,
): Promise<void> {
  const removal = { reason, message, deadline: new Date(deadlineMs).toISOString() };
  await patch(NodeClaim, claim, { status: { removal } }, { subresource: "status", blind: true });
}

export const isInterrupted = (claim: NodeClaim | undefined): boolean =>
  claim?.status?.removal?.reason === "Interrupted";

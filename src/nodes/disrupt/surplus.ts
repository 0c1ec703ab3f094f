import { surplusTaint } from "../../kinds/node-move.ts";
import { Node } from "../../kube/generated/core.ts";
import { isApiError } from "../../sdk/index.ts";
import { inParallel } from "../in-parallel.ts";
import type { PoolFleet } from "./fleet.ts";
import { isSettled } from "./holds.ts";
import { setMoveTaint } from "./move-taints.ts";
import type { DisruptionContext } from "./observe.ts";

/**
 * The scheduler prefers empty nodes, which are the next to go, so it would put evicted pods where they are evicted again.
 * Leaves the taint on the nodes of these names and on no others. A write that loses a race is left to the next call.
 */
export async function markSurplus(
  fleets: readonly PoolFleet[],
  names: ReadonlySet<string>,
  context: DisruptionContext,
): Promise<void> {
  const settled = fleets.flatMap(({ members }) => members).filter(isSettled);
  await inParallel(settled, async ({ name }) => {
    try {
      await setMoveTaint(context.get(Node, name), names.has(name) ? surplusTaint : undefined, context, [surplusTaint]);
    } catch (error) {
      if (!isApiError(error, 404, 409)) throw error;
    }
  });
}

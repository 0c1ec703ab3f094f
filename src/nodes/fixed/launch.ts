import { bareLaunches } from "../../inventory/bare-launch.ts";
import type { NodeClaim } from "../../kinds/node-claim.ts";
import { nodeLabels } from "../../kinds/node-labels.ts";
import type { NodePool } from "../../kinds/node-pool.ts";
import { DaemonSet } from "../../kube/generated/apps.ts";
import type { Launch } from "../../planner/result.ts";
import type { Context } from "../../sdk/index.ts";
import { classOf, type Market, marketKinds } from "../market.ts";

export const launchKinds = [DaemonSet, ...marketKinds] as const;
type LaunchContext = Pick<Context<(typeof launchKinds)[number]>, "get" | "list" | "client" | "signal">;

/** Why the pool's new nodes would have nothing to boot. */
export async function imageProblemOf(
  pool: NodePool,
  market: Market,
  context: LaunchContext,
): Promise<string | undefined> {
  const boot = await market.images.bootFor(pool, classOf(pool.spec.template.spec.nodeClassRef, context), context);
  return "problem" in boot ? boot.problem : undefined;
}

/** Further nodes for a pool that is sized by count, beside the claims that stay. None when all is sold out, or there is no image. */
export async function fixedLaunches(
  count: number,
  pool: NodePool,
  staying: readonly NodeClaim[],
  market: Market,
  context: LaunchContext,
  preferredZone?: string,
): Promise<Launch[]> {
  if (await imageProblemOf(pool, market, context)) return [];
  const types = market.withoutSoldOut(await market.typesFor(pool, pool.spec.template.spec.nodeClassRef, context));
  const zones = staying.map(({ metadata }) => metadata.labels?.[nodeLabels.zone]);
  return bareLaunches(count, {
    pool,
    types,
    zones,
    preferredZone,
    daemonSets: context.list(DaemonSet, { namespace: "" }),
  });
}

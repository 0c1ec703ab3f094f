import { NodeClaim } from "../../kinds/node-claim.ts";
import { nodeLabels } from "../../kinds/node-labels.ts";
import { NodePool } from "../../kinds/node-pool.ts";
import { type Node, PersistentVolume, PersistentVolumeClaim, Pod } from "../../kube/generated/core.ts";
import { PodDisruptionBudget } from "../../kube/generated/policy.ts";
import { groupedBy, sumOf } from "../../planner/collections.ts";
import type { Snapshot } from "../../planner/snapshot.ts";
import type { Context, Handover } from "../../sdk/index.ts";
import { nodeOf } from "../claims.ts";
import type { Market } from "../market.ts";
import { observe, provisionKinds } from "../provision/observe.ts";
import type { Activity } from "./activity.ts";
import { type Member, type PoolFleet, workloadsOf } from "./fleet.ts";
import { readSettings } from "./settings.ts";

export const disruptionKinds = [...provisionKinds, PodDisruptionBudget] as const;
export type DisruptionContext = Context<
  (typeof disruptionKinds)[number],
  typeof NodeClaim | typeof Node | typeof Handover
>;

export function fleetsOf(activity: Activity, nowMs: number, context: DisruptionContext): PoolFleet[] {
  const claims = groupedBy(context.list(NodeClaim), ({ metadata }) => metadata.labels?.[nodeLabels.nodePool]);
  const bound = groupedBy(context.list(Pod), ({ spec }) => spec?.nodeName);
  activity.nextRound();
  return context.list(NodePool).map((pool) => ({
    pool,
    settings: readSettings(pool, context),
    members: (claims.get(pool.metadata.name) ?? []).map((claim): Member => {
      const node = nodeOf(claim, context);
      const name = node?.metadata.name ?? claim.metadata.name;
      const pods = workloadsOf(bound.get(name) ?? []);
      return { name, claim, node, pods, activeAtMs: activity.activeAtMs(claim, pods, nowMs) };
    }),
  }));
}

export function snapshotFor(market: Market, context: DisruptionContext): Promise<Snapshot> {
  return observe(market, context, { podDisruptionBudgets: context.list(PodDisruptionBudget) });
}

/** Changes when a pod, a node, a volume or a disruption budget does. */
export function versionOf(fleets: readonly PoolFleet[], { list }: DisruptionContext): string {
  const nodes = fleets.flatMap(({ members }) => members.flatMap(({ node }) => node ?? []));
  const lists = [nodes, list(Pod), list(PersistentVolume), list(PersistentVolumeClaim), list(PodDisruptionBudget)];
  return lists
    .map((objects) =>
      sumOf<{ metadata: { resourceVersion: string } }>(objects, ({ metadata }) =>
        Number(metadata.resourceVersion.slice(-9)),
      ),
    )
    .join();
}

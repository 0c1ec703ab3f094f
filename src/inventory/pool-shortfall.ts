/** Nodes that pools lack for their `replicas` or minimum. The planner takes them as starting, and a forecast as launches. */
import { claimAnnotations, NodeClaim } from "../kinds/node-claim.ts";
import { nodeLabels } from "../kinds/node-labels.ts";
import { minNodesOf } from "../kinds/pool-size.ts";
import { sumOf } from "../planner/collections.ts";
import type { Launch, Plan } from "../planner/result.ts";
import { bareLaunches } from "./bare-launch.ts";
import type { ClusterObjects, SnapshotOptions } from "./snapshot.ts";
import { nodesOf } from "./snapshot-nodes.ts";

export interface Shortfall {
  readonly launches: readonly Launch[];
  readonly claims: readonly NodeClaim[];
  readonly warnings: readonly string[];
}

export function shortfallOf(objects: ClusterObjects, options: SnapshotOptions): Shortfall {
  const sized = objects.nodePools?.filter((pool) => minNodesOf(pool) || pool.spec.replicas === 0) ?? [];
  const staying = sized.length > 0 ? nodesOf(objects, [], options).filter(({ state }) => state !== "deleting") : [];
  const shortfall = { launches: [] as Launch[], claims: [] as NodeClaim[], warnings: [] as string[] };
  for (const pool of sized) {
    const { name } = pool.metadata;
    const zones = staying.filter(({ nodePool }) => nodePool === name).map(({ labels }) => labels[nodeLabels.zone]);
    const lacking = (minNodesOf(pool) ?? 0) - zones.length;
    const input = { pool, zones, types: options.instanceTypes(pool), daemonSets: objects.daemonSets ?? [] };
    const launches = bareLaunches(lacking, input).map((launch, index) => ({
      ...launch,
      name: `${name}-fixed-${index + 1}`,
    }));
    if (launches.length < lacking)
      shortfall.warnings.push(`NodePool/${name} lacks ${lacking} nodes, and no type on offer suits it`);
    if (lacking < 0 && pool.spec.replicas !== undefined)
      shortfall.warnings.push(
        `NodePool/${name} has ${-lacking} more nodes than its replicas; the plan does not remove them`,
      );
    for (const launch of launches) {
      const annotations = { [claimAnnotations.hourlyPrice]: String(launch.hourlyPrice) };
      const metadata = { name: launch.name, labels: launch.labels, annotations };
      shortfall.launches.push(launch);
      shortfall.claims.push({
        apiVersion: NodeClaim.apiVersion,
        kind: NodeClaim.kind,
        metadata,
        spec: pool.spec.template.spec,
      });
    }
  }
  return shortfall;
}

export function withShortfall(plan: Plan, { launches, warnings }: Shortfall): Plan {
  if (launches.length + warnings.length === 0) return plan;
  const kept = new Map(plan.keep.map((keep) => [keep.name, keep]));
  const names = new Set(launches.map(({ name }) => name));
  const filled = launches.map((launch) => {
    const { pods = [], requests = launch.requests } = kept.get(launch.name) ?? {};
    return { ...launch, pods, requests };
  });
  const before = Number((plan.hourlyCost.before - sumOf(launches, ({ hourlyPrice }) => hourlyPrice)).toFixed(6));
  return {
    ...plan,
    launch: [...filled, ...plan.launch],
    keep: plan.keep.filter(({ name }) => !names.has(name)),
    steps: names.size > 0 ? [{ launch: [...names], moves: [], remove: [] }, ...plan.steps] : plan.steps,
    hourlyCost: { ...plan.hourlyCost, before: Math.max(0, before) },
    warnings: [...warnings, ...plan.warnings],
  };
}

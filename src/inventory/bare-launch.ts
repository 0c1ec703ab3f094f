import type { InstanceType } from "../catalog/instance-type.ts";
import { nodeLabels } from "../kinds/node-labels.ts";
import type { NodePool } from "../kinds/node-pool.ts";
import type { DaemonSet } from "../kube/generated/apps.ts";
import type { Pod } from "../kube/generated/core.ts";
import { distinct, remembered } from "../planner/collections.ts";
import { plan } from "../planner/plan.ts";
import type { Launch } from "../planner/result.ts";
import { snapshotOf } from "./snapshot.ts";

export interface BareLaunchInput {
  readonly pool: NodePool;
  readonly types: readonly InstanceType[];
  readonly daemonSets: readonly DaemonSet[];
  /** The zone of each node that the pool keeps. */
  readonly zones: readonly (string | undefined)[];
  readonly preferredZone?: string | undefined;
}

/**
 * Nodes that are launched for no pod: each the cheapest that holds the DaemonSets, in the zone that has fewest. There
 * are none when nothing on offer suits the pool.
 */
export function bareLaunches(count: number, input: BareLaunchInput): Launch[] {
  const offered = distinct(input.types.flatMap(({ offerings }) => offerings.map(({ zone }) => zone))).sort();
  const used = new Map(offered.map((zone) => [zone, input.zones.filter((each) => each === zone).length]));
  const rank = (zone: string): number => (zone === input.preferredZone ? -1 : (used.get(zone) ?? 0));
  const byZone = new Map<string, Launch[]>();
  const cheapest = (zone: string) => remembered(byZone, zone, () => cheapestIn(zone, input))[0];
  const launches: Launch[] = [];
  while (launches.length < count) {
    const zone = offered.toSorted((a, b) => rank(a) - rank(b)).find(cheapest);
    const launch = zone && cheapest(zone);
    if (!zone || !launch) break;
    used.set(zone, (used.get(zone) ?? 0) + 1);
    launches.push(launch);
  }
  return launches;
}

/** The planner knows the fallback types and the pool's own labels, so it is asked about a pod that needs nothing. */
function cheapestIn(zone: string, { pool, types, daemonSets }: BareLaunchInput): Launch[] {
  const standIn: Pod = {
    apiVersion: "v1",
    kind: "Pod",
    metadata: { name: "stand-in", namespace: "default" },
    spec: { containers: [], nodeSelector: { [nodeLabels.zone]: zone }, tolerations: [{ operator: "Exists" }] },
  };
  const nodePools = [{ ...pool, spec: { ...pool.spec, replicas: undefined, limits: undefined } }];
  const snapshot = snapshotOf(
    { nodePools, daemonSets, pods: [standIn] },
    { instanceTypes: () => types, now: new Date(0) },
  );
  return plan(snapshot, { mode: "provision" }).launch.map((launch) => ({ ...launch, pods: [] }));
}

import type { Forecast } from "../../inventory/forecast.ts";
import type { Cause, ExistingNode, Launch } from "../../planner/result.ts";

export const causesIn = (causes: readonly Cause[]): Cause[] =>
  causes.map(({ rule, object, message }) => ({ rule, object, message }));

function existing({ name, nodePool, instanceType, zone, capacityType, hourlyPrice, reason }: ExistingNode) {
  return { name, nodePool, instanceType, zone, capacityType, hourlyPrice: hourlyPrice ?? null, reason };
}

function launched({ name, nodePool, instanceType, zone, capacityType, hourlyPrice, ...rest }: Launch) {
  const { pods, requests, allocatable, fallbackTypes } = rest;
  return { name, nodePool, instanceType, zone, capacityType, hourlyPrice, pods, requests, allocatable, fallbackTypes };
}

/** What `-o json` prints. Scripts rely on every key, so each is chosen here and none comes along by accident. */
export function planDocument({ plan, catalogs, assumedPool, passedOver, warnings }: Forecast) {
  return {
    launch: plan.launch.map(launched),
    keep: plan.keep.map((node) => {
      const { pods, requests, allocatable, causes } = node;
      return { ...existing(node), pods, requests, allocatable, causes: causesIn(causes) };
    }),
    remove: plan.remove.map(existing),
    unschedulable: plan.unschedulable.map(({ pod, reason, causes }) => ({ pod, reason, causes: causesIn(causes) })),
    hourlyCost: plan.hourlyCost,
    steps: plan.steps,
    interim: plan.interim.map(launched),
    catalogs: catalogs.map(({ name, region = null, date = null }) => ({ name, region, date })),
    assumedNodePool: assumedPool ?? null,
    passedOver: Object.fromEntries([...passedOver].sort()),
    warnings,
  };
}

export type PlanDocument = ReturnType<typeof planDocument>;

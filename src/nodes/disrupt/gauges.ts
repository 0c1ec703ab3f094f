import { Gauge, type Registry } from "prom-client";
import type { Resources } from "../../catalog/instance-type.ts";
import { podRequests } from "../../inventory/snapshot-requests.ts";
import { nodeLabels } from "../../kinds/node-labels.ts";
import { groupedBy, sumOf } from "../../planner/collections.ts";
import { toResources } from "../amounts.ts";
import { Allowance, isGoing } from "./allowance.ts";
import { dueOf, type Hold, hourlyPriceOf, type Member, moveOf, type PoolFleet } from "./fleet.ts";
import { consolidationHold, isSettled } from "./holds.ts";

export interface FleetView {
  readonly fleets: readonly PoolFleet[];
  readonly holds: ReadonlyMap<string, Hold>;
  readonly waitingPods: number;
}

type Sample = readonly [labels: Record<string, string>, value: number];

const budgetReasons = ["Empty", "Underutilized", "Drifted"] as const;

/** Karpenter's units: cores and bytes. */
function perResource(amounts: Resources, labels: Record<string, string> = {}): Sample[] {
  return Object.entries(amounts).map(([name, amount]) => [
    { ...labels, resource_type: name.replaceAll("-", "_").toLowerCase() },
    name === "cpu" ? amount / 1000 : amount,
  ]);
}

function countsBy(label: string, values: readonly (string | undefined)[]): Sample[] {
  return [...groupedBy(values, (value) => value)].flatMap(([value, all]) =>
    value ? [[{ [label]: value }, all.length]] : [],
  );
}

function requestsOn({ pods }: Member): Resources {
  const total: Record<string, number> = { cpu: 0, memory: 0, pods: 0 };
  for (const { spec, status } of pods) {
    for (const [name, amount] of Object.entries(spec ? podRequests(spec, [], status) : {}))
      total[name] = (total[name] ?? 0) + amount;
  }
  return total;
}

function eligibility(member: Member, fleet: PoolFleet): string | undefined {
  if (!isSettled(member)) return undefined;
  const due = dueOf(member.claim, Date.now())?.reason.toLowerCase();
  if (due || consolidationHold(member, fleet, Date.now())) return due;
  return member.pods.length === 0 ? "empty" : "underutilized";
}

export function fleetGauges(registry: Registry, view: () => FleetView): void {
  function gauge(name: string, help: string, labelNames: readonly string[], samples: () => readonly Sample[]): void {
    const collect = (): void => {
      made.reset();
      for (const [labels, value] of samples()) made.set(labels, value);
    };
    const made: Gauge = new Gauge({ name, help, labelNames, registers: [registry], collect });
  }
  const perPool = (
    name: string,
    help: string,
    labels: readonly string[],
    samples: (fleet: PoolFleet) => readonly Sample[],
  ): void =>
    gauge(name, help, ["nodepool", ...labels], () =>
      view().fleets.flatMap((fleet) =>
        samples(fleet).map(([own, value]): Sample => [{ nodepool: fleet.pool.metadata.name, ...own }, value]),
      ),
    );
  const perNode = (name: string, help: string, amounts: (member: Member) => Resources): void =>
    perPool(name, help, ["node_name", "instance_type", "capacity_type", "zone", "resource_type"], ({ members }) =>
      members.flatMap((member) => {
        if (!member.node) return [];
        const { labels = {} } = member.node.metadata;
        return perResource(amounts(member), {
          node_name: member.name,
          instance_type: labels[nodeLabels.instanceType] ?? "",
          capacity_type: labels[nodeLabels.capacityType] ?? "",
          zone: labels[nodeLabels.zone] ?? "",
        });
      }),
    );

  perNode("karpenter_nodes_allocatable", "What pods can have of a node.", ({ node }) =>
    toResources([node?.status?.allocatable]),
  );
  perNode("karpenter_nodes_total_pod_requests", "What a node's pods request, DaemonSets aside.", requestsOn);
  perPool("karpenter_nodepools_usage", "The capacity of a pool's nodes.", ["resource_type"], ({ members }) =>
    perResource({ ...toResources(members.map(({ claim }) => claim.status?.capacity)), nodes: members.length }),
  );
  perPool("karpenter_nodepools_limit", "A pool's limits.", ["resource_type"], ({ pool }) =>
    perResource(toResources([pool.spec.limits])),
  );
  perPool(
    "karpenter_nodepools_allowed_disruptions",
    "How many nodes a pool's budgets let go at once now.",
    ["reason"],
    (fleet) => {
      const allowance = new Allowance(fleet, Date.now());
      return budgetReasons.map((reason) => [{ reason }, allowance.whole(reason)]);
    },
  );
  perPool("karpenter_nodepools_nodes_consuming_budgets", "Nodes on their way out.", ["reason"], ({ members }) =>
    budgetReasons.map((reason) => [{ reason }, members.filter(isGoing).length]),
  );
  perPool("karpenter_nodepools_cost_total", "The price of a pool's nodes, in USD an hour.", [], ({ members }) => [
    [{}, sumOf(members, ({ claim }) => hourlyPriceOf(claim))],
  ]);
  perPool("amarre_nodepool_paused", "1 while a pool's voluntary disruption is paused.", [], ({ settings }) => [
    [{}, settings.pausedBy ? 1 : 0],
  ]);
  perPool("amarre_moves", "Nodes in each phase of a move.", ["phase"], ({ members }) =>
    countsBy(
      "phase",
      members.map((member) => (member.claim.metadata.deletionTimestamp ? "Draining" : moveOf(member)?.phase)),
    ),
  );
  perPool(
    "amarre_nodes_blocked",
    "Drifted or expired nodes that must stay, by what holds them.",
    ["cause"],
    ({ members }) => {
      const due = members.filter((member) => isSettled(member) && dueOf(member.claim, Date.now()));
      return countsBy(
        "cause",
        due.map(({ name }) => view().holds.get(name)?.reason),
      );
    },
  );
  gauge("karpenter_voluntary_disruption_eligible_nodes", "Nodes that are considered for each reason.", ["reason"], () =>
    countsBy(
      "reason",
      view().fleets.flatMap((fleet) => fleet.members.map((member) => eligibility(member, fleet))),
    ),
  );
  gauge("karpenter_cluster_state_node_count", "Nodes in all pools.", [], () => [
    [{}, sumOf(view().fleets, ({ members }) => members.length)],
  ]);
  gauge("karpenter_scheduler_unschedulable_pods_count", "Pods that wait for a node.", [], () => [
    [{}, view().waitingPods],
  ]);
}

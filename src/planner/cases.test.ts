import { expect, test } from "vitest";
import { snapshotOf } from "../inventory/snapshot.ts";
import { disruptedTaint, doNotDisruptAnnotation, nodeLabels } from "../kinds/node-labels.ts";
import type { PodDisruptionBudget } from "../kube/generated/policy.ts";
import {
  apartFrom,
  aws,
  awsTypes,
  boundVolume,
  claimFor,
  claimSpec,
  daemonSet,
  group,
  hostname,
  mounting,
  node,
  now,
  onDemand,
  oneOf,
  planOf,
  pod,
  podSpec,
  pool,
  smallTypes,
  spread,
  storageClass,
  type,
  typesOf,
  whereIs,
  zone,
} from "./cluster.fixture.ts";
import { nodeStandings } from "./holds.ts";
import { applied } from "./random-cluster.fixture.ts";

// Situations in which node autoscalers have been reported to choose badly.

const [small, , large] = smallTypes;
const awsType = (name: string) => awsTypes.find((it) => it.name === name);
const families = (...names: string[]) => [
  pool("default", { requirements: [onDemand, oneOf(aws("family"), ...names)] }),
];
const dedicated = { key: "dedicated", effect: "NoSchedule" };
const tolerant = { tolerations: [{ key: "dedicated", operator: "Exists" }] };
const pods = (app: string, count: number, spec: Parameters<typeof pod>[1], nodeName?: string) =>
  Array.from({ length: count }, (_, index) => pod(`${app}-${index}`, spec, nodeName));

test("A 5379: two one-GPU pods get two one-GPU nodes, not one with four", () => {
  const resources = { requests: { cpu: 2, memory: "13Gi" }, limits: { "nvidia.com/gpu": 1 } };
  const podGroups = [group("train", 2, { containers: [{ name: "main", resources }] })];
  const plan = planOf({ nodePools: families("g5"), podGroups }, awsTypes);
  expect(typesOf(plan)).toEqual(["g5.xlarge", "g5.xlarge"]);
  expect(plan.hourlyCost.after).toBe(2.012);
});

test("K 2117: many small pods get several spot nodes when only small types have spot", () => {
  const spot = type("small", 2, 8, 0.1, { offerings: [{ zone: "a", capacityType: "spot", hourlyPrice: 0.03 }] });
  const plan = planOf({ podGroups: [group("web", 32, podSpec("500m"))] }, [spot, ...smallTypes.slice(1)]);
  expect(plan.launch.map(({ capacityType }) => capacityType)).toEqual(Array(8).fill("spot"));
});

test("A 5304: a large node is split when two smaller ones cost less", () => {
  const plan = planOf({ nodes: [node("big", large)], pods: pods("web", 2, podSpec(3), "big") });
  expect(typesOf(plan)).toEqual(["medium", "medium"]);
  expect(plan.steps).toMatchObject([{ launch: ["default-new-1", "default-new-2"], remove: ["big"] }]);
});

test("K 1962: two nodes that are full in memory merge into one, beside a node that cannot move", () => {
  const nodes = ["one", "two", "held"].map((name) => node(name, awsType("c5a.xlarge")));
  const hungry = podSpec("100m", "6Gi");
  const held = pod("held-0", hungry, "held", { annotations: { [doNotDisruptAnnotation]: "true" } });
  const running = [pod("cache-0", hungry, "one"), pod("cache-1", hungry, "two"), held];
  const plan = planOf({ nodePools: families("c5a", "m5a", "r5a"), nodes, pods: running }, awsTypes);
  expect(typesOf(plan)).toEqual(["r5a.large"]);
  expect(plan.keep).toMatchObject([{ name: "held", causes: [{ rule: "DoNotDisrupt", object: "Pod/default/held-0" }] }]);
});

test("K 2953: one pool shrinks while a pod waits for another", () => {
  const nodePools = [pool(), pool("special", { taints: [dedicated] }, { limits: { cpu: 0 } })];
  const waiting = pod("job-0", podSpec(1, "1Gi", { ...tolerant, nodeSelector: { [nodeLabels.nodePool]: "special" } }));
  const plan = planOf({ nodePools, nodes: [node("big", large)], pods: [pod("web-0", podSpec(1), "big"), waiting] });
  expect(typesOf(plan)).toEqual(["small"]);
  expect(plan.unschedulable[0]?.reason).toContain("NodePool/special: another node would pass its limit of 0 cpu");
});

test.for([["known", [storageClass("gp3", "ebs.csi.aws.com")]] as const, ["not in the input", []] as const])(
  "K 2287: no planned node passes its attach limit when the StorageClass is %s",
  ([, storageClasses]) => {
    const podGroups = [
      group("shard", 100, podSpec("10m", "16Mi"), { claimTemplates: [{ name: "data", spec: claimSpec("gp3") }] }),
    ];
    const plan = planOf({ nodePools: families("m5"), podGroups, storageClasses }, awsTypes);
    expect(plan.unschedulable).toEqual([]);
    for (const { instanceType, fallbackTypes, pods } of plan.launch) {
      const limits = [instanceType, ...fallbackTypes].map(
        (name) => awsType(name)?.attachLimits["ebs.csi.aws.com"] ?? 0,
      );
      expect(pods.length).toBeLessThanOrEqual(Math.min(...limits));
    }
  },
);

test.for([1, 0])("K 1018: a node with a local volume and %i pods stays, and the reason names the volume", (count) => {
  const volume = boundVolume("data", "local.amarre.dev", hostname, "big");
  const plan = planOf({
    ...volume,
    nodes: [node("big", large)],
    pods: pods("db", count, podSpec("100m", "1Gi", mounting("data")), "big"),
  });
  expect(plan.steps).toEqual([]);
  expect(plan.keep[0]?.reason).toContain("PersistentVolume/pv-data");
});

test("K 2623: the domains of a pool that a pod does not select do not count in its spread", () => {
  const nodePools = [
    pool("a", { requirements: [oneOf(zone, "a")] }),
    pool("b", { requirements: [oneOf(zone, "b", "c")] }),
  ];
  const rules = {
    nodeSelector: { [nodeLabels.nodePool]: "a" },
    ...spread("web", zone, { nodeAffinityPolicy: "Honor" }),
  };
  const plan = planOf({
    nodePools,
    podGroups: [group("web", 4, podSpec(1, "1Gi", rules)), group("other", 1, podSpec("1m"))],
  });
  expect(plan.unschedulable).toEqual([]);
  expect([0, 1, 2, 3].map((index) => whereIs(plan, `web-${index}`)?.nodePool)).toEqual(["a", "a", "a", "a"]);
});

test("K 2785: a tainted pool with no nodes launches for a tolerating pod that spreads with minDomains", () => {
  const rules = { ...tolerant, ...spread("web", zone, { minDomains: 3, nodeTaintsPolicy: "Honor" }) };
  const plan = planOf({
    nodePools: [pool("default", { taints: [dedicated] })],
    podGroups: [group("web", 3, podSpec(1, "1Gi", rules))],
  });
  expect(plan.launch.map((launch) => launch.zone).sort()).toEqual(["a", "b", "c"]);
});

test("K 919: a DaemonSet that selects registered nodes is counted on a new one", () => {
  const daemonSets = [daemonSet("agent", podSpec(2, "1Gi", { nodeSelector: { [nodeLabels.registered]: "true" } }))];
  expect(planOf({ daemonSets, podGroups: [group("web", 1, podSpec(1))] }).launch).toMatchObject([
    { instanceType: "medium", requests: { cpu: 3000 } },
  ]);
});

test("A 3199: a LimitRange that raises a DaemonSet's request gets the pod a larger node, once", () => {
  const spec = { limits: [{ type: "Container", defaultRequest: { cpu: "1500m" } }] };
  const objects = {
    nodePools: families("c5"),
    limitRanges: [{ apiVersion: "v1", kind: "LimitRange", metadata: { name: "defaults" }, spec } as const],
    daemonSets: [daemonSet("agent", { containers: [{ name: "main" }] })],
    pods: [pod("big-0", podSpec(15))],
  };
  const plan = planOf(objects, awsTypes);
  expect(typesOf(plan)).toEqual(["c5.9xlarge"]);
  const nodeClaims = plan.launch.map((launch) => claimFor(launch, pool()));
  expect(planOf({ ...objects, nodeClaims }, awsTypes)).toMatchObject({
    launch: [],
    keep: [{ arriving: ["default/big-0"] }],
  });
});

test("K 3185: a do-not-disrupt pod that binds to a node judged empty pins it", () => {
  const nodes = [node("idle", small, {}, { spec: { taints: [disruptedTaint] } })];
  const standing = (running: ReturnType<typeof pods>) =>
    nodeStandings(snapshotOf({ nodes, pods: running }, { instanceTypes: () => [], now })).get("idle");
  expect(standing([])).toMatchObject({ empty: true, pins: [] });
  const late = pod("late-0", podSpec(1), "idle", { annotations: { [doNotDisruptAnnotation]: "true" } });
  expect(standing([late])).toMatchObject({ empty: false, pins: [{ rule: "DoNotDisrupt" }] });
});

test("ten nodes that could all go, go one at a time under a budget of one", () => {
  const nodePools = [pool("default", {}, { disruption: { budgets: [{ nodes: "1" }] } })];
  const nodes = Array.from({ length: 10 }, (_, index) => node(`idle-${index}`, small));
  expect(planOf({ nodePools, nodes }).remove).toHaveLength(10);
  const paced = planOf({ nodePools, nodes }, smallTypes, { mostRemovals: new Map([["default", 1]]) });
  expect(paced.remove).toHaveLength(1);
  expect(paced.keep.map(({ causes }) => causes[0]?.rule)).toEqual(Array(9).fill("NodeBudget"));
});

test("a lone replica under minAvailable: 1 keeps its node, unless a responder offers to move it", () => {
  const spec = { minAvailable: 1, selector: { matchLabels: { app: "web" } } };
  const budget: PodDisruptionBudget = {
    apiVersion: "policy/v1",
    kind: "PodDisruptionBudget",
    metadata: { name: "web" },
    spec,
  };
  const planWith = (annotations: object) =>
    planOf({
      podDisruptionBudgets: [budget],
      nodes: [node("big", large)],
      pods: [pod("web-0", podSpec(1), "big", { annotations })],
    });
  expect(planWith({}).keep[0]?.causes).toMatchObject([
    { rule: "DisruptionBudget", object: "PodDisruptionBudget/default/web" },
  ]);
  expect(planWith({ "amarre.dev/handover": "surge" }).steps).toEqual([
    {
      launch: ["default-new-1"],
      moves: [{ pod: "default/web-0", from: "big", to: "default-new-1", handover: "surge" }],
      remove: ["big"],
    },
  ]);
});

test("A 3577: nothing more is replaced after a consolidation", () => {
  const nodes = Array.from({ length: 9 }, (_, index) =>
    node(`old-${index}`, awsType("m5.4xlarge"), { [zone]: `us-east-1${"abc"[index % 3]}` }),
  );
  const running = nodes.flatMap(({ metadata: { name } }, index) => [
    pod(`web-${index}`, podSpec("700m", "1Gi", spread("web", zone)), name),
    pod(`cache-${index}`, podSpec("250m", "5Gi", index < 4 ? apartFrom("cache", hostname) : {}), name),
    ...pods(`batch${index}`, index, podSpec("1100m", "900Mi"), name),
  ]);
  const cluster = { nodePools: families("c5", "m5", "r5"), nodes, pods: running };
  const plan = planOf(cluster, awsTypes);
  expect(plan.hourlyCost.after).toBeLessThan(plan.hourlyCost.before / 2);
  expect(planOf(applied(cluster, plan, awsTypes), awsTypes).steps).toEqual([]);
});

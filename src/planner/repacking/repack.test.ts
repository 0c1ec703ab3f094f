import { expect, test } from "vitest";
import { doNotDisruptAnnotation, nodeLabels } from "../../kinds/node-labels.ts";
import {
  apartFrom,
  boundVolume,
  hostname,
  mounting,
  nextTo,
  node,
  now,
  planOf,
  pod,
  podSpec,
  pool,
  smallTypes,
  zone,
} from "../cluster.fixture.ts";

const [small, medium, large] = smallTypes;

const idle = (metadata: object, spec = podSpec(1)) => ({
  nodes: [node("big", large)],
  pods: [pod("web-0", spec, "big", metadata)],
});
const handover = (seconds: number) => ({
  annotations: { "amarre.dev/handover": "postgres", "amarre.dev/handover-seconds": `${seconds}` },
});
const disruption = (settings: object) => ({
  ...idle({}),
  nodePools: [pool("default", {}, { disruption: settings })],
});

test.for([
  ["BarePod", idle({ ownerReferences: [] })],
  ["DoNotDisrupt", idle({ annotations: { ...handover(1).annotations, [doNotDisruptAnnotation]: "true" } })],
  ["ConsolidationPolicy", disruption({ consolidationPolicy: "WhenEmpty" })],
  ["ConsolidationPolicy", disruption({ consolidateAfter: "Never" })],
  ["NodeBudget", disruption({ budgets: [{ nodes: "0", reasons: ["Underutilized"] }] })],
  ["Unmanaged", { ...idle({}), nodePools: [pool("other")] }],
  ["Unpriced", { ...idle({}), nodes: [node("big", large, { [nodeLabels.instanceType]: "unknown" })] }],
  ["NoSaving", idle(handover(6 * 3600))],
] as const)("an idle node is kept for the reason %s", ([rule, objects]) => {
  expect(planOf(objects).keep).toMatchObject([{ name: "big", causes: [{ rule }] }]);
});

test("do-not-disrupt with a duration runs out", () => {
  const startedAgo = (minutes: number) => {
    const { nodes, pods } = idle({ annotations: { [doNotDisruptAnnotation]: "30m" } });
    const status = { startTime: new Date(now.getTime() - minutes * 60_000).toISOString() };
    return planOf({ nodes, pods: pods.map((it) => ({ ...it, status })) }).remove.length;
  };
  expect([startedAgo(29), startedAgo(31)]).toEqual([0, 1]);
});

test("a responder frees a local volume, but not from its own pod's anti-affinity", () => {
  const volume = boundVolume("data", "local.amarre.dev", hostname, "big");
  const plan = planOf({
    ...volume,
    ...idle(handover(60), podSpec(1, "1Gi", { ...mounting("data"), ...apartFrom("web", zone) })),
  });
  expect(plan.launch).toMatchObject([{ instanceType: "small", zone: "b" }]);
});

test("of two nodes that could each go, the one with fewer pods does", () => {
  const crowd = [0, 1, 2, 3].map((index) => pod(`tiny-${index}`, podSpec("250m"), "crowded"));
  const plan = planOf({
    nodes: [node("crowded", medium), node("lone", medium)],
    pods: [...crowd, pod("web-0", podSpec(2), "lone")],
  });
  expect(plan.steps).toMatchObject([
    { launch: [], moves: [{ pod: "default/web-0", to: "crowded" }], remove: ["lone"] },
  ]);
});

test("a target is not moved out of the zone of a follower that cannot move", () => {
  const follower = pod("web-0", podSpec(2, "1Gi", nextTo("db", zone)), "held", { ownerReferences: [] });
  const nodes = [
    node("held", small),
    node("own", small),
    node("spare", large, { [zone]: "b", [nodeLabels.nodePool]: "none" }),
  ];
  expect(planOf({ nodes, pods: [follower, pod("db-0", podSpec(1), "own")] }).steps).toEqual([]);
});

import { expect, test } from "vitest";
import { forecast } from "./forecast.ts";
import {
  managed,
  node,
  nodePool,
  oneOf,
  ownedBy,
  podSpec,
  readObjects,
  runningPod,
  workload,
} from "./inventory.fixture.ts";

const base = nodePool([oneOf("node.kubernetes.io/instance-type", "m5.large", "m5.2xlarge")]);
const fixed = (replicas) => ({ ...base, spec: { ...base.spec, replicas } });
const planOf = (...objects) => forecast(readObjects(...objects)).plan;

test("a fixed pool launches its replicas across the zones, and no more for pods", () => {
  const plan = planOf(fixed(2), workload("Deployment", "web", { replicas: 3 }, podSpec("1500m")));
  expect(plan.launch.map(({ instanceType, zone, pods }) => [instanceType, zone, pods.length])).toEqual([
    ["m5.large", "us-east-1a", 1],
    ["m5.large", "us-east-1b", 1],
  ]);
  expect(plan).toMatchObject({
    keep: [],
    hourlyCost: { before: 0, after: 0.192 },
    unschedulable: [{ reason: expect.stringContaining("it is fixed at 2 nodes") }],
  });
});

test("a fixed pool keeps its empty nodes, and a minimum keeps the busiest", () => {
  const nodes = ["a", "b", "c"].map((name) => node(name, managed));
  const pod = runningPod("web", "c", ownedBy("ReplicaSet", "web-1"));
  expect(planOf(fixed(3), ...nodes, pod)).toMatchObject({ launch: [], remove: [] });
  const floored = { ...base, metadata: { ...base.metadata, annotations: { "amarre.dev/min-nodes": "2" } } };
  expect(planOf(floored, ...nodes, pod)).toMatchObject({ launch: [], remove: [{ name: "b" }] });
});

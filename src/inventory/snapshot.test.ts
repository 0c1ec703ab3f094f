import { expect, test } from "vitest";
import type { Container, PodSpec } from "../kube/generated/core.ts";
import type { PodDisruptionBudget } from "../kube/generated/policy.ts";
import {
  boundVolume,
  claimSpec,
  daemonSet,
  GiB,
  group,
  hostname,
  mounting,
  node,
  now,
  oneOf,
  planOf,
  pod,
  podSpec,
  pool,
  smallTypes,
  spread,
  storageClass,
  zone,
} from "../planner/cluster.fixture.ts";
import { nodeStandings } from "../planner/holds.ts";
import { type ClusterObjects, snapshotOf } from "./snapshot.ts";

const [small] = smallTypes;
const snapshot = (objects: ClusterObjects) =>
  snapshotOf({ nodePools: [pool()], ...objects }, { instanceTypes: () => smallTypes, now });
const cores = (cpu: number, more: Partial<Container> = {}): Container => ({
  name: `c${cpu}`,
  resources: { requests: { cpu } },
  ...more,
});
const sidecar = { restartPolicy: "Always" };
const limitRange = (item: object) =>
  ({
    apiVersion: "v1",
    kind: "LimitRange",
    metadata: { name: "range" },
    spec: { limits: [{ type: "Container", ...item }] },
  }) as const;

test.for<[string, PodSpec, number]>([
  [
    "the larger of an init container and the containers",
    { containers: [cores(1), cores(2)], initContainers: [cores(4)] },
    4000,
  ],
  ["sidecars beside the containers", { containers: [cores(1)], initContainers: [cores(2, sidecar)] }, 3000],
  [
    "only the sidecars that start before an init container",
    { containers: [cores(0)], initContainers: [cores(1, sidecar), cores(5), cores(2, sidecar)] },
    6000,
  ],
  [
    "a limit where there is no request",
    { containers: [{ name: "main", resources: { limits: { cpu: "1500m" } } }] },
    1500,
  ],
  ["the pod's own request over its containers'", { containers: [cores(1)], resources: { requests: { cpu: 3 } } }, 3000],
  [
    "the pod's own limit when no container asks",
    { containers: [{ name: "main" }], resources: { limits: { cpu: 2 } } },
    2000,
  ],
  ["overhead on top", { containers: [cores(1)], overhead: { cpu: "250m" } }, 1250],
])("a pod requests %s", ([, spec, millicpu]) => {
  expect(snapshot({ podGroups: [group("web", 1, spec)] }).shapes[0]?.requests.cpu).toBe(millicpu);
});

test("a LimitRange fills gaps in pods to come, and leaves admitted pods alone", () => {
  const [limitRanges, spec] = [[limitRange({ default: { cpu: 2, memory: "1Gi" } })], { containers: [cores(1)] }];
  expect(snapshot({ limitRanges, podGroups: [group("web", 1, spec)] }).shapes[0]?.requests).toEqual({
    cpu: 1000,
    memory: GiB,
    pods: 1,
  });
  expect(snapshot({ limitRanges, pods: [pod("web-0", spec)] }).shapes[0]?.requests).toEqual({ cpu: 1000, pods: 1 });
});

test("a pod that a LimitRange forbids is reported with that LimitRange", () => {
  const plan = planOf({ limitRanges: [limitRange({ max: { cpu: 1 } })], podGroups: [group("web", 1, podSpec(2))] });
  expect(plan.unschedulable).toMatchObject([{ causes: [{ rule: "Invalid", object: "LimitRange/default/range" }] }]);
});

test("pods of one workload that differ in size keep their own requests", () => {
  const { shapes, pods } = snapshot({
    pods: [pod("web-0", podSpec(1)), pod("web-1", podSpec(2)), pod("web-2", podSpec(1))],
  });
  expect(pods.map(({ shape }) => shapes[shape]?.requests.cpu)).toEqual([1000, 2000, 1000]);
  expect(shapes).toHaveLength(2);
});

test("a bad operator is refused with the workload's name", () => {
  const preference = { matchExpressions: [{ key: "disk", operator: "Is" }] };
  const affinity = { nodeAffinity: { preferredDuringSchedulingIgnoredDuringExecution: [{ weight: 1, preference }] } };
  expect(() => snapshot({ podGroups: [group("web", 1, podSpec(1, "1Gi", { affinity }))] })).toThrow(
    /^Deployment\/default\/web: .*"Is" on disk/,
  );
});

test("an older label key selects by the stable one, and the new node gets both", () => {
  const old = "failure-domain.beta.kubernetes.io/zone";
  const { launch } = planOf({ podGroups: [group("web", 1, podSpec(1, "1Gi", { nodeSelector: { [old]: "c" } }))] });
  expect(launch).toMatchObject([{ labels: { [zone]: "c", [old]: "c" } }]);
});

test("a StatefulSet's pod follows the claim that it already has, and the others their class", () => {
  const storageClasses = [
    storageClass("disk", "disk.example.com", { allowedTopologies: [{ matchLabelExpressions: [oneOf(zone, "b")] }] }),
  ];
  const podGroups = [group("db", 3, podSpec(1), { claimTemplates: [{ name: "data", spec: claimSpec("disk") }] })];
  const { launch } = planOf({ ...boundVolume("data-db-1", "disk.example.com", zone, "c"), storageClasses, podGroups });
  expect(Object.fromEntries(launch.map((it) => [it.zone, it.pods]))).toEqual({
    b: ["default/db-0", "default/db-2"],
    c: ["default/db-1"],
  });
});

test("a node is empty with only daemons and ended pods, and not with a volume that is being made", () => {
  const daemon = pod("agent-0", podSpec(1), "one", {
    ownerReferences: [{ kind: "DaemonSet", name: "agent", controller: true }],
  });
  const pods = [daemon, { ...pod("job-0", podSpec(1), "one"), status: { phase: "Succeeded" } }];
  const metadata = { name: "data", annotations: { "volume.kubernetes.io/selected-node": "two" } };
  const persistentVolumeClaims = [
    { apiVersion: "v1", kind: "PersistentVolumeClaim", metadata, spec: claimSpec("local") } as const,
  ];
  const objects = {
    nodes: [node("one", small), node("two", small)],
    storageClasses: [storageClass("local", "local.amarre.dev")],
  };
  expect(
    [...nodeStandings(snapshot({ ...objects, pods, persistentVolumeClaims })).values()].map(({ empty }) => empty),
  ).toEqual([true, false]);
});

test("a pod whose local volume is on a full node gets no new one", () => {
  const pods = [pod("web-0", podSpec(2), "full"), pod("db-0", podSpec(1, "1Gi", mounting("data")))];
  const plan = planOf(
    { ...boundVolume("data", "local.amarre.dev", hostname, "full"), nodes: [node("full", small)], pods },
    smallTypes,
    { mode: "provision" },
  );
  expect(plan).toMatchObject({
    launch: [],
    unschedulable: [
      {
        causes: [
          { rule: "Volume", object: "PersistentVolumeClaim/default/data" },
          { rule: "Resources", object: "Node/full" },
        ],
      },
    ],
  });
});

test.for<[string, object[], boolean]>([
  ["one to spare", [{ spec: { minAvailable: 1 } }], false],
  ["a percentage that rounds up to all", [{ spec: { minAvailable: "51%" } }], true],
  ["maxUnavailable: 0", [{ spec: { maxUnavailable: 0 } }], true],
  [
    "a status that allows none",
    [
      {
        spec: { minAvailable: 1 },
        status: { expectedPods: 2, disruptionsAllowed: 0, currentHealthy: 1, desiredHealthy: 1 },
      },
    ],
    true,
  ],
  ["a second budget on the same pods", [{ spec: { minAvailable: 0 } }, { spec: { minAvailable: 1 } }], true],
])("whether two pods are pinned by a budget with %s", ([, parts, pinned]) => {
  const podDisruptionBudgets = parts.map(
    (part: Partial<PodDisruptionBudget>, index): PodDisruptionBudget => ({
      apiVersion: "policy/v1",
      kind: "PodDisruptionBudget",
      metadata: { name: `web-${index}` },
      ...part,
      spec: { ...part.spec, selector: { matchLabels: { app: "web" } } },
    }),
  );
  const pods = [pod("web-0", podSpec(1), "one"), pod("web-1", podSpec(1), "one")];
  const standing = nodeStandings(snapshot({ nodes: [node("one", small)], pods, podDisruptionBudgets })).get("one");
  expect(standing?.pins.some(({ rule }) => rule === "DisruptionBudget")).toBe(pinned);
});

test("a running pod whose volume is not in the input keeps its node", () => {
  const { persistentVolumeClaims } = boundVolume("data", "disk.example.com", zone, "a");
  const pods = [pod("db-0", podSpec(1, "1Gi", mounting("data")), "big")];
  const { keep } = planOf({ persistentVolumeClaims, pods, nodes: [node("big", smallTypes[2])] });
  expect(keep).toMatchObject([{ causes: [{ rule: "Volume", object: "PersistentVolumeClaim/default/data" }] }]);
});

test("pods that share a disk that is yet to be made stay in one zone", () => {
  const types = smallTypes.map((type) => ({ ...type, attachLimits: { "disk.example.com": 8 } }));
  const claim = {
    apiVersion: "v1",
    kind: "PersistentVolumeClaim",
    metadata: { name: "data" },
    spec: claimSpec("disk"),
  } as const;
  const podGroups = [group("web", 3, podSpec(2, "1Gi", { ...mounting("data"), ...spread("web", zone) }))];
  const { launch } = planOf({ persistentVolumeClaims: [claim], podGroups }, types);
  expect(new Set(launch.map((it) => it.zone)).size).toBe(1);
});

test("a new DaemonSet that does not fit a running node is left off it, with a warning", () => {
  const objects = { nodes: [node("full", small)], pods: [pod("web-0", podSpec("1800m"), "full")] };
  const { keep, warnings, hourlyCost } = planOf({ ...objects, daemonSets: [daemonSet("agent", podSpec(1))] });
  expect(keep).toMatchObject([{ requests: { cpu: 1800 } }]);
  expect(warnings).toEqual([expect.stringContaining("DaemonSet/default/agent has no room on Node/full")]);
  expect(hourlyCost).toEqual({ before: 0.1, after: 0.1, lowerBound: 0.1 });
});

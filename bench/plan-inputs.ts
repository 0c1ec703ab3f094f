import type { InstanceType } from "../src/catalog/instance-type.ts";
import { instanceTypesFor } from "../src/catalog/instance-types.ts";
import { nodeLabels } from "../src/kinds/node-labels.ts";
import type { PodSpec } from "../src/kube/generated/core.ts";
import type { Labels } from "../src/kube/selector.ts";

const zones = ["us-east-1a", "us-east-1b", "us-east-1c"];

/** A linear congruential generator: the same inputs on every machine. */
function seeded(seed: number) {
  let state = seed;
  const fraction = () => {
    state = (Math.imul(state, 1_664_525) + 1_013_904_223) >>> 0;
    return state / 2 ** 32;
  };
  const pick = <T>(choices: readonly T[]): T => {
    const choice = choices[Math.floor(fraction() * choices.length)];
    if (choice === undefined) throw new Error("there is nothing to pick from");
    return choice;
  };
  return { fraction, pick };
}

const pool = {
  apiVersion: "karpenter.sh/v1",
  kind: "NodePool",
  metadata: { name: "default" },
  spec: {
    template: {
      spec: {
        nodeClassRef: { group: "karpenter.k8s.aws", kind: "EC2NodeClass", name: "default" },
        requirements: [
          { key: nodeLabels.arch, operator: "In", values: ["amd64"] },
          { key: nodeLabels.capacityType, operator: "In", values: ["on-demand"] },
          { key: nodeLabels.zone, operator: "In", values: zones },
          { key: "karpenter.k8s.aws/instance-category", operator: "In", values: ["c", "m", "r"] },
          { key: "karpenter.k8s.aws/instance-generation", operator: "Gt", values: ["4"] },
          { key: "karpenter.k8s.aws/instance-cpu", operator: "Lt", values: ["65"] },
        ],
      },
    },
  },
};

type Rules = Omit<PodSpec, "containers">;

function podSpec(millicpu: number, memoryMiB: number, rules: Rules = {}): PodSpec {
  const requests = { cpu: `${millicpu}m`, memory: `${memoryMiB}Mi` };
  return { containers: [{ name: "main", image: "registry.k8s.io/pause:3.10", resources: { requests } }], ...rules };
}

const spreadOver = (topologyKey: string, matchLabels: Labels): Rules => ({
  topologySpreadConstraints: [
    { maxSkew: 1, topologyKey, whenUnsatisfiable: "DoNotSchedule", labelSelector: { matchLabels } },
  ],
});
const term = (topologyKey: string, matchLabels: Labels) => ({
  requiredDuringSchedulingIgnoredDuringExecution: [{ topologyKey, labelSelector: { matchLabels } }],
});
const oneToAHost = (labels: Labels): Rules => ({ affinity: { podAntiAffinity: term(nodeLabels.hostname, labels) } });

function workload(kind: string, name: string, spec: PodSpec, replicas?: number) {
  const labels = { app: name };
  return {
    apiVersion: "apps/v1",
    kind,
    metadata: { name, namespace: "default" },
    spec: { replicas, selector: { matchLabels: labels }, template: { metadata: { labels }, spec } },
  };
}

const daemon = { millicpu: 200, memoryMiB: 400 };
const daemonSet = workload("DaemonSet", "agent", podSpec(daemon.millicpu, daemon.memoryMiB));

/** Mostly small services and a few large ones; some spread over zones, and some keep one pod to a host. */
function* servicesOf(pods: number, seed: number) {
  const { fraction, pick } = seeded(seed);
  for (let index = 0, left = pods; left > 0; index++) {
    const name = `service${index}`;
    const replicas = Math.min(left, Math.ceil(400 ** (fraction() ** 2.5)) + 1);
    const millicpu = pick([50, 100, 150, 200, 250, 300, 500, 800, 1000, 1200, 2000, 4000]);
    const memoryMiB = 32 * Math.ceil((millicpu * pick([1, 2, 2, 3, 4, 4, 8, 12])) / 32);
    const habit = pick(["none", "none", "none", "none", "spread", "spread", "apart"]);
    const apart = habit === "apart" && replicas <= 10;
    const rules =
      habit === "spread" ? spreadOver(nodeLabels.zone, { app: name }) : apart ? oneToAHost({ app: name }) : {};
    yield { name, replicas, millicpu, memoryMiB, spec: podSpec(millicpu, memoryMiB, rules) };
    left -= replicas;
  }
}

export function services(pods: number): object[] {
  return [
    pool,
    daemonSet,
    ...[...servicesOf(pods, 1)].map(({ name, spec, replicas }) => workload("Deployment", name, spec, replicas)),
  ];
}

/** Single pods in five equal parts: plain, zone spread, host spread, zone self-affinity and host anti-affinity. */
export function fiveParts(pods: number): object[] {
  const { pick } = seeded(2);
  const letter = () => pick([..."abcdefg"]);
  const parts: readonly (() => [Labels, Rules])[] = [
    () => [{ group: letter() }, {}],
    () => [{ group: letter() }, spreadOver(nodeLabels.zone, { group: letter() })],
    () => [{ group: letter() }, spreadOver(nodeLabels.hostname, { group: letter() })],
    () => {
      const labels = { flock: letter() };
      return [labels, { affinity: { podAffinity: term(nodeLabels.zone, labels) } }];
    },
    () => [{ app: "loner" }, oneToAHost({ app: "loner" })],
  ];
  const items = parts.flatMap((part, number) =>
    Array.from({ length: pods / parts.length }, (_, index) => {
      const [labels, rules] = part();
      const spec = podSpec(pick([100, 250, 500, 1000, 1500]), pick([100, 256, 512, 1024, 2048, 4096]), rules);
      return {
        apiVersion: "v1",
        kind: "Pod",
        metadata: { name: `part${number}-${index}`, namespace: "default", labels },
        spec,
      };
    }),
  );
  return [pool, ...items];
}

function node(name: string, { labels, allocatable }: InstanceType, zone: string) {
  const own = { [nodeLabels.hostname]: name, [nodeLabels.zone]: zone, [nodeLabels.capacityType]: "on-demand" };
  const managed = {
    [nodeLabels.nodePool]: "default",
    [nodeLabels.registered]: "true",
    [nodeLabels.initialized]: "true",
  };
  return {
    apiVersion: "v1",
    kind: "Node",
    metadata: { name, labels: { ...labels, ...own, ...managed }, creationTimestamp: "2026-01-01T00:00:00Z" },
    status: {
      allocatable: { ...allocatable, cpu: `${allocatable.cpu}m` },
      conditions: [{ type: "Ready", status: "True" }],
    },
  };
}

/** A dump of a cluster whose pods were dealt out to its nodes in turn, which leaves every node partly empty. */
export function runningCluster(nodeCount: number, pods: number): object[] {
  const { pick } = seeded(3);
  const types = instanceTypesFor({ kind: "EC2NodeClass" }).filter(({ name }) =>
    /^(m5|m6i|r6a)\.8xlarge$|^c6i\.12xlarge$/.test(name),
  );
  const nodes = Array.from({ length: nodeCount }, (_, index) => {
    const type = pick(types);
    const { cpu = 0, memory = 0 } = type.allocatable;
    const free = { millicpu: cpu - daemon.millicpu, memoryMiB: memory / 1024 ** 2 - daemon.memoryMiB };
    return { name: `node-${index}`, type, zone: index % zones.length, free };
  });
  const items: object[] = [
    pool,
    daemonSet,
    ...nodes.map(({ name, type, zone }) => node(name, type, zones[zone] ?? "")),
  ];
  let turn = 0;
  for (const { name, replicas, millicpu, memoryMiB, spec } of servicesOf(pods, 4)) {
    items.push(workload("Deployment", name, spec, replicas));
    const ownerReferences = [
      { apiVersion: "apps/v1", kind: "ReplicaSet", name: `${name}-5d9c`, uid: name, controller: true },
    ];
    for (let replica = 0; replica < replicas; replica++) {
      const fits = ({ zone, free }: (typeof nodes)[number]) =>
        zone === turn % zones.length && free.millicpu >= millicpu && free.memoryMiB >= memoryMiB;
      const host = nodes.slice(turn % nodeCount).find(fits) ?? nodes.find(fits);
      if (!host) throw new Error(`${nodeCount} nodes do not hold ${pods} pods`);
      turn++;
      host.free.millicpu -= millicpu;
      host.free.memoryMiB -= memoryMiB;
      items.push({
        apiVersion: "v1",
        kind: "Pod",
        metadata: { name: `${name}-5d9c-${replica}`, namespace: "default", labels: { app: name }, ownerReferences },
        spec: { ...spec, nodeName: host.name },
        status: { phase: "Running", conditions: [{ type: "Ready", status: "True" }] },
      });
    }
  }
  return items;
}

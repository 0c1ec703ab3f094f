import type { InstanceType } from "../catalog/instance-type.ts";
import type { ClusterObjects } from "../inventory/snapshot.ts";
import { nodeLabels } from "../kinds/node-labels.ts";
import type { NodePool } from "../kinds/node-pool.ts";
import type { Node, Pod, PodAffinityTerm, PodSpec } from "../kube/generated/core.ts";
import type { CSINode } from "../kube/generated/storage.ts";
import * as make from "./cluster.fixture.ts";
import { hostname, oneOf, zone } from "./cluster.fixture.ts";
import type { Launch, Plan } from "./result.ts";

export const diskDriver = "disk.example.com";
const gpu = "example.com/gpu";
const spot = (hourlyPrice: number) => ({ zone: "a", capacityType: "spot" as const, hourlyPrice });
const sized = (name: string, cores: number, gib: number, price: number, more: Partial<InstanceType> = {}) => {
  const labels = { "example.com/cores": `${cores}`, [nodeLabels.arch]: name.startsWith("arm") ? "arm64" : "amd64" };
  const type = make.type(name, cores, gib, price, { labels, attachLimits: { [diskDriver]: 1 + cores / 2 }, ...more });
  return cores === 4 ? { ...type, offerings: [...type.offerings, spot(price / 2)] } : type;
};
export const randomTypes: readonly InstanceType[] = [
  sized("tiny", 2, 4, 0.08, { capacity: { pods: 4 } }),
  sized("arm", 2, 8, 0.085),
  sized("general", 4, 16, 0.19),
  sized("compute", 8, 16, 0.33),
  sized("memory", 8, 64, 0.5),
  sized("gpu", 4, 16, 0.9, { capacity: { [gpu]: 2 } }),
];

export type Cluster = Required<Omit<ClusterObjects, "podGroups" | "nodeClaims" | "podDisruptionBudgets">>;

function dice(seed: number) {
  let state = Math.imul(seed + 1, 0x9e3779b1);
  const next = () => {
    state = (state + 0x6d2b79f5) | 0;
    const mixed = Math.imul(state ^ (state >>> 15), 0x2c1b3c6d);
    return ((mixed ^ (mixed >>> 13)) >>> 0) / 2 ** 32;
  };
  const pick = <T>(...options: T[]): T => options[Math.floor(next() * options.length)] as T;
  return { pick, sometimes: <T>(chance: number, value: () => T) => (next() < chance ? value() : undefined) };
}

/** Pending pods that between them use every rule, some nodes with room, and pools that may run out. */
export function randomCluster(seed: number): Cluster {
  const { pick, sometimes } = dice(seed);
  const [red, blue] = [`red-${seed}`, `blue-${seed}`];
  const apps = Array.from({ length: pick(4, 6, 9) }, (_, index) => `app${index}`);
  const dedicated = (effect: string) => [{ key: "dedicated", value: "yes", effect }];
  const effect = () => pick("NoSchedule", "NoExecute", "PreferNoSchedule");
  const nodePools = [
    make.pool(
      "default",
      {
        requirements: [oneOf(zone, ...pick(["a", "b", "c"], ["a", "b"]))],
        startupTaints: [{ key: "booting", effect: "NoSchedule" }],
      },
      { limits: sometimes(0.3, () => pick<object>({ cpu: 12 }, { nodes: 4 })), weight: sometimes(0.3, () => 10) },
    ),
    make.pool("teams", { requirements: [oneOf("team", "x", "y")], taints: dedicated(effect()) }),
  ].slice(0, pick(0, 1, 2, 2, 2));
  const nodes = Array.from({ length: pick(0, 2, 4) + (nodePools.length === 0 ? 4 : 0) }, (_, index) => {
    const labels = { [zone]: pick("a", "b", "c"), ...sometimes(0.3, () => ({ team: "x" })) };
    const spec = { taints: sometimes(0.2, () => dedicated(effect())), unschedulable: sometimes(0.1, () => true) };
    return make.node(`old-${index}`, pick(...randomTypes), labels, { spec });
  });

  const nodeRule = () =>
    pick<{ key: string; operator: string; values?: string[] }>(
      oneOf(zone, pick("a", "b"), "c"),
      oneOf("team", pick("x", "y")),
      oneOf(nodeLabels.arch, pick("amd64", "arm64")),
      { key: nodeLabels.capacityType, operator: "NotIn", values: ["spot"] },
      { key: "example.com/cores", operator: pick("Gt", "Lt"), values: ["3"] },
      { key: "team", operator: pick("Exists", "DoesNotExist") },
    );
  const selector = (own: string) =>
    pick<object>(
      { matchLabels: { app: own } },
      { matchLabels: { app: own } },
      { matchLabels: { app: pick(...apps) } },
      { matchExpressions: [oneOf("tier", "front")] },
    );
  const podTerm = (own: string): PodAffinityTerm => ({
    topologyKey: pick(hostname, hostname, zone),
    labelSelector: selector(own),
    ...sometimes(0.4, () =>
      pick<object>(
        { namespaces: [red, blue] },
        { namespaceSelector: {} },
        { namespaceSelector: { matchLabels: { colour: "red" } } },
      ),
    ),
    ...sometimes(0.15, () => pick<object>({ matchLabelKeys: ["version"] }, { mismatchLabelKeys: ["version"] })),
  });
  const podRules = (own: string, chance: number) => ({
    requiredDuringSchedulingIgnoredDuringExecution: sometimes(chance, () =>
      [podTerm(own), podTerm(own)].slice(pick(0, 1, 1, 1)),
    ),
    preferredDuringSchedulingIgnoredDuringExecution: sometimes(0.1, () => [
      { weight: 50, podAffinityTerm: podTerm(own) },
    ]),
  });
  const amounts = () => ({
    cpu: pick("100m", "250m", "500m", "1", "1500m", "3"),
    memory: pick("256Mi", "1Gi", "3Gi", "6Gi"),
  });
  const container = (name: string) => ({
    name,
    image: "app",
    resources: pick<object>({ requests: amounts() }, { requests: amounts() }, { limits: amounts() }, {}),
  });
  const specOf = (own: string): PodSpec => ({
    containers: [
      {
        ...container("main"),
        ports: sometimes(0.12, () => [
          { containerPort: 80, hostPort: pick(80, 9100), hostIP: pick(undefined, "10.0.0.1", "10.0.0.2") },
        ]),
      },
      ...(sometimes(0.08, () => [{ name: "cuda", image: "app", resources: { limits: { [gpu]: pick(1, 1, 3) } } }]) ??
        []),
    ],
    initContainers: sometimes(0.2, () => [
      { ...container("first"), restartPolicy: pick("Always", undefined) },
      container("second"),
    ]),
    ...sometimes(0.06, () => ({
      resources: { requests: { cpu: "1750m" } },
      containers: [{ name: "main", image: "app" }],
      initContainers: [],
    })),
    runtimeClassName: sometimes(0.1, () => "sandbox"),
    priorityClassName: sometimes(0.2, () => "urgent"),
    schedulingGates: sometimes(0.03, () => [{ name: "example.com/wait" }]),
    nodeSelector: sometimes(0.1, () => ({ [zone]: pick("a", "b", "c") })),
    tolerations: sometimes(0.5, () => [
      pick<object>({ key: "dedicated", operator: "Exists" }, { key: "dedicated", value: "yes", effect: effect() }),
    ]),
    affinity: {
      nodeAffinity: {
        requiredDuringSchedulingIgnoredDuringExecution: sometimes(0.25, () => ({
          nodeSelectorTerms: [{ matchExpressions: [nodeRule()] }, { matchExpressions: [nodeRule(), nodeRule()] }].slice(
            0,
            pick(1, 2),
          ),
        })),
        preferredDuringSchedulingIgnoredDuringExecution: sometimes(0.15, () =>
          [10, 60].map((weight) => ({ weight, preference: { matchExpressions: [nodeRule()] } })),
        ),
      },
      podAffinity: podRules(own, 0.15),
      podAntiAffinity: podRules(own, 0.25),
    },
    topologySpreadConstraints: sometimes(0.4, () =>
      pick([zone], [zone], [hostname], [zone, hostname], [nodeLabels.capacityType], ["team"]).map((topologyKey) => ({
        topologyKey,
        maxSkew: pick(1, 1, 2),
        labelSelector: selector(own),
        ...pick<{ whenUnsatisfiable: string }>(
          { whenUnsatisfiable: "ScheduleAnyway" },
          ...[undefined, undefined, 2, 4].map((minDomains) => ({ whenUnsatisfiable: "DoNotSchedule", minDomains })),
        ),
        matchLabelKeys: sometimes(0.2, () => ["version"]),
        nodeAffinityPolicy: pick(undefined, "Honor", "Ignore"),
        nodeTaintsPolicy: pick(undefined, "Honor", "Ignore"),
      })),
    ),
  });

  const [persistentVolumes, persistentVolumeClaims]: [
    Cluster["persistentVolumes"][number][],
    Cluster["persistentVolumeClaims"][number][],
  ] = [[], []];
  const volumeFor = (kind: string, name: string, namespace: string) => {
    const [driver, key, value] =
      kind === "local" ? ["local.amarre.dev", hostname, "old-0"] : [diskDriver, zone, pick("a", "b", "c")];
    const bound = make.boundVolume(`${name}-${seed}`, driver, key, value, namespace);
    if (kind !== "unbound") persistentVolumes.push(...bound.persistentVolumes);
    const unbound = (claim: Cluster["persistentVolumeClaims"][number]) => ({
      ...claim,
      metadata: { name: claim.metadata.name, namespace },
      spec: make.claimSpec("disk"),
    });
    persistentVolumeClaims.push(
      ...bound.persistentVolumeClaims.map((claim) => (kind === "unbound" ? unbound(claim) : claim)),
    );
    return make.mounting(`${name}-${seed}`);
  };
  const pods = apps.flatMap((app) => {
    const [spec, namespace, tier] = [specOf(app), pick(red, red, blue), pick("front", "back", "back")];
    const volume = sometimes(0.25, () => pick("zonal", "zonal", "unbound", "local"));
    return Array.from({ length: pick(1, 2, 3, 5, 7) }, (_, index) => {
      const name = `${app}-${index}`;
      const metadata = { namespace, uid: undefined, labels: { app, tier, version: pick("1", "1", "2") } };
      return make.pod(name, { ...spec, ...(volume && volumeFor(volume, name, namespace)) }, undefined, metadata);
    });
  });

  const agent = make.podSpec("100m", "128Mi", {
    tolerations: [{ operator: "Exists" }],
    nodeSelector: pick(undefined, { [nodeLabels.arch]: "amd64" }),
  });
  const ported = {
    ...agent,
    containers: agent.containers.map((it) => ({ ...it, ports: [{ containerPort: 9100, hostPort: 9100 }] })),
  };
  const limits = [{ type: "Container", defaultRequest: { cpu: "300m", memory: "512Mi" } }];
  const allowedTopologies = [{ matchLabelExpressions: [{ key: zone, values: ["a", "b"] }] }];
  return {
    nodePools,
    nodes,
    csiNodes: nodes.map(csiNodeOf),
    pods,
    persistentVolumes,
    persistentVolumeClaims,
    daemonSets: (sometimes(0.7, () => [make.daemonSet("agent", pick(agent, ported))]) ?? []).map((it) => ({
      ...it,
      metadata: { name: "agent", namespace: blue },
    })),
    storageClasses: [make.storageClass("disk", diskDriver, { allowedTopologies })],
    namespaces: [red, blue].map((name) => ({
      apiVersion: "v1",
      kind: "Namespace",
      metadata: { name, labels: { colour: name === red ? "red" : "blue" } },
    })),
    limitRanges: [
      { apiVersion: "v1", kind: "LimitRange", metadata: { name: "defaults", namespace: blue }, spec: { limits } },
    ],
    priorityClasses: [
      {
        apiVersion: "scheduling.k8s.io/v1",
        kind: "PriorityClass",
        metadata: { name: "urgent" },
        value: 100,
        preemptionPolicy: "Never",
      },
    ],
    runtimeClasses: [
      {
        apiVersion: "node.k8s.io/v1",
        kind: "RuntimeClass",
        metadata: { name: "sandbox" },
        handler: "sandbox",
        overhead: { podFixed: { cpu: "250m" } },
      },
    ],
  };
}

export function csiNodeOf({ metadata: { name, labels } }: Node): CSINode {
  const count = randomTypes.find((type) => type.name === labels?.[nodeLabels.instanceType])?.attachLimits[diskDriver];
  const drivers = [{ name: diskDriver, nodeID: name, allocatable: { count } }];
  return { apiVersion: "storage.k8s.io/v1", kind: "CSINode", metadata: { name }, spec: { drivers } };
}

export const keyOfPod = ({ metadata }: Pod): string => `${metadata.namespace}/${metadata.name}`;

export function nodeOfLaunch(
  { name, instanceType, labels, nodePool }: Launch,
  pools: readonly NodePool[],
  types: readonly InstanceType[],
): Node {
  const taints = pools.find(({ metadata }) => metadata.name === nodePool)?.spec.template.spec.taints;
  return make.node(
    name,
    types.find((type) => type.name === instanceType),
    labels,
    { spec: { taints } },
  );
}

/** The cluster once the plan is carried out. */
export function applied<C extends Pick<Cluster, "nodes" | "pods" | "nodePools">>(
  cluster: C,
  plan: Plan,
  types = randomTypes,
): C {
  const places = new Map([...plan.launch, ...plan.keep].flatMap(({ name, pods }) => pods.map((pod) => [pod, name])));
  const kept = cluster.nodes.filter(({ metadata }) => plan.keep.some(({ name }) => name === metadata.name));
  return {
    ...cluster,
    nodes: [...kept, ...plan.launch.map((launch) => nodeOfLaunch(launch, cluster.nodePools, types))],
    pods: cluster.pods.map((pod) => ({
      ...pod,
      spec: pod.spec && { ...pod.spec, nodeName: places.get(keyOfPod(pod)) },
    })),
  };
}

/** Each pod that gets a place or a new one, with its node, in the order that the plan vouches for. */
export function arrivalsOf({ launch, keep, order }: Plan): { pod: string; node: string }[] {
  const arrivals = [...launch, ...keep.map(({ name, arriving }) => ({ name, pods: arriving }))];
  const rank = (pod: string) => (order.includes(pod) ? order.indexOf(pod) : order.length);
  return arrivals
    .flatMap(({ name, pods }) => pods.map((pod) => ({ pod, node: name })))
    .sort((a, b) => rank(a.pod) - rank(b.pod));
}

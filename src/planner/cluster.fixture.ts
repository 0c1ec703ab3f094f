import type { InstanceType } from "../catalog/instance-type.ts";
import { instanceTypesFor } from "../catalog/instance-types.ts";
import { type ClusterObjects, type PodGroup, snapshotOf } from "../inventory/snapshot.ts";
import { claimAnnotations, type NodeClaim } from "../kinds/node-claim.ts";
import { nodeLabels } from "../kinds/node-labels.ts";
import { NodePool } from "../kinds/node-pool.ts";
import type { DaemonSet } from "../kube/generated/apps.ts";
import type { Node, PersistentVolume, PersistentVolumeClaim, Pod, PodSpec } from "../kube/generated/core.ts";
import type { StorageClass } from "../kube/generated/storage.ts";
import { type PlanOptions, plan } from "./plan.ts";
import type { Launch, Plan } from "./result.ts";

export const { zone, hostname } = nodeLabels;
export const now = new Date("2026-03-02T12:00:00Z");
export const GiB = 2 ** 30;
export const awsTypes = instanceTypesFor({ kind: "EC2NodeClass" });
export const aws = (name: string) => `karpenter.k8s.aws/instance-${name}`;
export const oneOf = (key: string, ...values: string[]) => ({ key, operator: "In", values });
export const onDemand = oneOf(nodeLabels.capacityType, "on-demand");

export function type(
  name: string,
  cores: number,
  gib: number,
  hourlyPrice: number,
  more: Partial<InstanceType> = {},
): InstanceType {
  const capacity = { cpu: cores * 1000, memory: gib * GiB, pods: 30, ...more.capacity };
  const offerings = ["a", "b", "c"].map((zone) => ({ zone, capacityType: "on-demand" as const, hourlyPrice }));
  const labels = { [nodeLabels.instanceType]: name, ...more.labels };
  return { name, attachLimits: {}, offerings, ...more, labels, capacity, allocatable: capacity };
}

export const smallTypes = [type("small", 2, 8, 0.1), type("medium", 4, 16, 0.19), type("large", 16, 64, 0.7)];

export function pool(name = "default", template: object = {}, spec: object = {}, labels?: object): NodePool {
  const nodeClassRef = { group: "amarre.dev", kind: "LocalNodeClass", name: "default" };
  const written = { template: { metadata: { labels }, spec: { nodeClassRef, ...template } }, ...spec };
  return {
    apiVersion: "karpenter.sh/v1",
    kind: "NodePool",
    metadata: { name },
    spec: NodePool.definition.spec.parse(written),
  };
}

export function podSpec(cpu: string | number, memory = "128Mi", more: Partial<PodSpec> = {}): PodSpec {
  return { containers: [{ name: "main", image: "app", resources: { requests: { cpu, memory } } }], ...more };
}

export function group(name: string, replicas: number, spec: PodSpec, more: Partial<PodGroup> = {}): PodGroup {
  const names = Array.from({ length: replicas }, (_, index) => `${name}-${index}`);
  const template = { metadata: { labels: { app: name } }, spec };
  return { owner: `Deployment/default/${name}`, namespace: "default", names, template, ...more };
}

/** Its app label is its name up to the last dash. */
export function pod(name: string, spec: PodSpec, nodeName?: string, metadata: object = {}): Pod {
  const app = name.replace(/-[^-]*$/, "");
  const ownerReferences = [{ apiVersion: "apps/v1", kind: "ReplicaSet", name: app, uid: app, controller: true }];
  return {
    apiVersion: "v1",
    kind: "Pod",
    metadata: { name, namespace: "default", uid: name, labels: { app }, ownerReferences, ...metadata },
    spec: { ...spec, ...(nodeName && { nodeName }) },
  };
}

export function daemonSet(name: string, spec: PodSpec): DaemonSet {
  const labels = { app: name };
  const metadata = { name, namespace: "default" };
  return {
    apiVersion: "apps/v1",
    kind: "DaemonSet",
    metadata,
    spec: { selector: { matchLabels: labels }, template: { metadata: { labels }, spec } },
  };
}

export function quantities(amounts: InstanceType["capacity"]) {
  return Object.fromEntries(
    Object.entries(amounts).map(([name, amount]) => [name, name === "cpu" ? `${amount}m` : `${amount}`]),
  );
}

export function node(name: string, of: InstanceType | undefined, labels: object = {}, more: Partial<Node> = {}): Node {
  const own = { [hostname]: name, [zone]: of?.offerings[0]?.zone, [nodeLabels.capacityType]: "on-demand" };
  const managed = {
    [nodeLabels.nodePool]: "default",
    [nodeLabels.registered]: "true",
    [nodeLabels.initialized]: "true",
  };
  return {
    apiVersion: "v1",
    kind: "Node",
    status: { capacity: quantities(of?.capacity ?? {}), allocatable: quantities(of?.allocatable ?? {}) },
    ...more,
    metadata: { ...more.metadata, name, labels: { ...of?.labels, ...own, ...managed, ...labels } },
  };
}

/** What the controller creates for a launch. */
export function claimFor({ name, labels, pods, requirements }: Launch, owner: NodePool): NodeClaim {
  const metadata = { name, labels, annotations: { [claimAnnotations.plannedPods]: JSON.stringify(pods) } };
  return {
    apiVersion: "karpenter.sh/v1",
    kind: "NodeClaim",
    metadata,
    spec: { ...owner.spec.template.spec, requirements },
  };
}

export function storageClass(name: string, provisioner: string, more: Partial<StorageClass> = {}): StorageClass {
  const volumeBindingMode = "WaitForFirstConsumer";
  return {
    apiVersion: "storage.k8s.io/v1",
    kind: "StorageClass",
    metadata: { name },
    provisioner,
    volumeBindingMode,
    ...more,
  };
}

export const claimSpec = (storageClassName: string) => ({
  storageClassName,
  accessModes: ["ReadWriteOnce"],
  resources: { requests: { storage: "1Gi" } },
});

export function boundVolume(name: string, driver: string, key: string, value: string, namespace = "default") {
  const volume: PersistentVolume = {
    apiVersion: "v1",
    kind: "PersistentVolume",
    metadata: { name: `pv-${name}` },
    spec: {
      accessModes: ["ReadWriteOnce"],
      capacity: { storage: "1Gi" },
      claimRef: { namespace, name },
      csi: { driver, volumeHandle: name },
      nodeAffinity: { required: { nodeSelectorTerms: [{ matchExpressions: [oneOf(key, value)] }] } },
    },
  };
  const claim: PersistentVolumeClaim = {
    apiVersion: "v1",
    kind: "PersistentVolumeClaim",
    metadata: { name, namespace, annotations: { "pv.kubernetes.io/bind-completed": "yes" } },
    spec: { ...claimSpec(""), volumeName: `pv-${name}` },
  };
  return { persistentVolumes: [volume], persistentVolumeClaims: [claim] };
}

export const mounting = (claimName: string) => ({ volumes: [{ name: "data", persistentVolumeClaim: { claimName } }] });
export const term = (app: string, topologyKey: string) => ({ topologyKey, labelSelector: { matchLabels: { app } } });
export const apartFrom = (app: string, key: string) => ({
  affinity: { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [term(app, key)] } },
});
export const nextTo = (app: string, key: string) => ({
  affinity: { podAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [term(app, key)] } },
});
export const spread = (app: string, key: string, more: object = {}) => ({
  topologySpreadConstraints: [{ ...term(app, key), maxSkew: 1, whenUnsatisfiable: "DoNotSchedule", ...more }],
});

/** With one pool of any type, unless the objects have pools. */
export function planOf(
  objects: ClusterObjects,
  types: readonly InstanceType[] = smallTypes,
  options: Partial<PlanOptions> = {},
): Plan {
  const snapshot = snapshotOf({ nodePools: [pool()], ...objects }, { instanceTypes: () => types, now });
  return plan(snapshot, { mode: "repack", ...options });
}

export const typesOf = ({ launch }: Plan): string[] => launch.map(({ instanceType }) => instanceType).sort();

export function whereIs({ launch, keep }: Plan, name: string) {
  return [...launch, ...keep].find(({ pods }) => pods.includes(name.includes("/") ? name : `default/${name}`));
}

import { dump } from "js-yaml";
import { decode } from "./files/source.ts";
import { Inventory } from "./inventory.ts";
import { addSource } from "./read-files.ts";

/** Reads the bytes of a file called app.yaml. */
export function readText(content: string | Buffer, inventory = new Inventory()): Inventory {
  addSource(inventory, { name: "app.yaml", text: decode("app.yaml", Buffer.from(content)) });
  return inventory;
}

export const asYaml = (...objects: readonly object[]): string =>
  objects.map((object) => dump(JSON.parse(JSON.stringify(object)))).join("---\n");

export const readObjects = (...objects: readonly object[]): Inventory => readText(asYaml(...objects));

export const podSpec = (cpu: string | number = "500m", memory: string | number = "1Gi", more: object = {}) => ({
  containers: [{ name: "main", image: "app", resources: { requests: { cpu, memory } } }],
  ...more,
});

export function workload(kind: string, name: string, spec: object = {}, pod: object = podSpec()) {
  const labels = { app: name };
  return {
    apiVersion: kind === "Job" ? "batch/v1" : "apps/v1",
    kind,
    metadata: { name },
    spec: { selector: { matchLabels: labels }, template: { metadata: { labels }, spec: pod }, ...spec },
  };
}

/** The object as a cluster would hand it back. */
export const stored = <T extends { metadata: object }>(object: T, metadata: object = {}): T => ({
  ...object,
  metadata: { ...object.metadata, uid: "0b7e", ...metadata },
});

export const ownedBy = (kind: string, name: string) => ({
  ownerReferences: [{ apiVersion: "apps/v1", kind, name, uid: "0b7e", controller: true }],
});

export function runningPod(name: string, nodeName: string, metadata: object = {}, spec: object = podSpec()) {
  const status = { phase: "Running", conditions: [{ type: "Ready", status: "True" }] };
  return {
    apiVersion: "v1",
    kind: "Pod",
    metadata: { name, uid: name, ...metadata },
    spec: { ...spec, nodeName },
    status,
  };
}

/** An m5.2xlarge, unless the labels say otherwise. */
export function node(name: string, labels: object = {}) {
  return {
    apiVersion: "v1",
    kind: "Node",
    metadata: {
      name,
      labels: {
        "kubernetes.io/hostname": name,
        "kubernetes.io/arch": "amd64",
        "kubernetes.io/os": "linux",
        "node.kubernetes.io/instance-type": "m5.2xlarge",
        "topology.kubernetes.io/zone": "us-east-1a",
        ...labels,
      },
    },
    status: {
      allocatable: { cpu: "7910m", memory: "29317Mi", pods: "58" },
      conditions: [{ type: "Ready", status: "True" }],
    },
  };
}

export const managed = {
  "karpenter.sh/nodepool": "default",
  "karpenter.sh/capacity-type": "on-demand",
  "karpenter.sh/registered": "true",
  "karpenter.sh/initialized": "true",
};

export const oneOf = (key: string, ...values: string[]) => ({ key, operator: "In", values });

export function nodePool(requirements: readonly object[] = [], { name = "default", kind = "EC2NodeClass" } = {}) {
  const nodeClassRef = { group: kind === "AKSNodeClass" ? "karpenter.azure.com" : "karpenter.k8s.aws", kind, name };
  const spec = { nodeClassRef, requirements: [oneOf("karpenter.sh/capacity-type", "on-demand"), ...requirements] };
  return { apiVersion: "karpenter.sh/v1", kind: "NodePool", metadata: { name }, spec: { template: { spec } } };
}

export function ec2NodeClass(name: string, spec: object = {}) {
  const terms = { subnetSelectorTerms: [{ id: "subnet-1" }], securityGroupSelectorTerms: [{ id: "sg-1" }] };
  return {
    apiVersion: "karpenter.k8s.aws/v1",
    kind: "EC2NodeClass",
    metadata: { name },
    spec: { role: "node", ...terms, amiSelectorTerms: [{ alias: "al2023@latest" }], ...spec },
  };
}

/** Nodes and disks for the test bed's Clusters. The scheduler, the volume binder and the disruption budgets are real. */
import { execFile } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { afterEach, beforeAll, beforeEach } from "vitest";
import { findProgram } from "../../src/control-plane/toolchain.ts";
import { nodeLabels } from "../../src/kinds/node-labels.ts";
import { ignoreNotFound } from "../../src/kube/client.ts";
import { Event, Node, PersistentVolume, PersistentVolumeClaim, Pod } from "../../src/kube/generated/core.ts";
import { StorageClass } from "../../src/kube/generated/storage.ts";
import { healthyConditions } from "../../src/lab/simulated/node-object.ts";
import { Handover, trueCondition } from "../../src/sdk/index.ts";
import { eventually } from "../../src/testing/eventually.ts";
import { base, bed } from "./postgres.fixture.ts";

export const local = { size: "1Gi", storageClass: "local" };
export const network = { size: "1Gi", storageClass: "network" };
const provisioners = { local: "local.amarre.dev", network: "disks.example.com" };

let serial = 0;

export async function addNodes(count: number, labels: Record<string, string> = {}): Promise<string[]> {
  const names = Array.from({ length: count }, () => `node-${++serial}`);
  const room = { cpu: "4", memory: "8Gi", pods: "110", "ephemeral-storage": "10Gi" };
  for (const name of names) {
    await bed.client.create(Node, {
      metadata: { name, labels: { [nodeLabels.hostname]: name, ...labels } },
      status: { capacity: room, allocatable: room, conditions: healthyConditions(new Date()) },
    });
    await bed.client.patch(Node, { name }, { spec: { taints: null } });
  }
  return names;
}

export async function nodeOf(name: string): Promise<string> {
  return eventually(`${name} to have a node`, async () => (await bed.client.get(Pod, base.at(name)))?.spec?.nodeName);
}

/** The names of the Cluster's pods and of its claims, if they are the same. */
export async function instances(): Promise<string> {
  const { namespace } = base.key;
  const lists = [
    await bed.client.list(Pod, { namespace }),
    await bed.client.list(PersistentVolumeClaim, { namespace }),
  ];
  return [...new Set(lists.map((list) => list.map(({ metadata }) => metadata.name).join()))].join(" but ");
}

export async function events(): Promise<string[]> {
  const all = await bed.client.list(Event, { namespace: base.key.namespace });
  return all
    .filter(({ involvedObject }) => involvedObject.kind === "Cluster")
    .sort((one, other) => Number(one.metadata.resourceVersion) - Number(other.metadata.resourceVersion))
    .map(({ reason, message }) => `${reason}: ${message}`);
}

/** Asks as the nodes operator does, but leaves the node untainted, so that only the Cluster keeps a replica off it. */
export async function handOver(name: string, deadlineMs?: number) {
  const { metadata, spec } = await eventually(`the pod ${name}`, () => bed.client.get(Pod, base.at(name)));
  const key = base.at(`${name}-${++serial}`);
  const node = spec?.nodeName ?? "";
  const deadline = deadlineMs === undefined ? undefined : new Date(Date.now() + deadlineMs).toISOString();
  await bed.client.create(Handover, {
    metadata: key,
    spec: { pod: { name, uid: metadata.uid }, nodeName: node, responder: "postgres", reason: "Drifted", deadline },
  });
  const is = (type: "Accepted" | "Refused" | "Completed") =>
    eventually(
      `the Handover of ${name} to be ${type}`,
      async () => {
        const handover = await bed.client.get(Handover, key);
        if (trueCondition(handover, type)) return handover?.status?.message;
        throw new Error(handover?.status?.message);
      },
      { timeoutMs: 150_000 },
    );
  return { node, is, cancel: () => bed.client.delete(Handover, key) };
}

export function evict(name: string, { dryRun = false } = {}): Promise<unknown> {
  const body = { apiVersion: "policy/v1", kind: "Eviction", metadata: base.at(name) };
  const path = bed.client.pathOf(Pod, base.at(name), "eviction");
  return bed.client.request({ method: "POST", path: dryRun ? `${path}?dryRun=All` : path, body });
}

export async function drain(node: string): Promise<void> {
  const { path } = await findProgram("kubectl");
  await promisify(execFile)(path, [
    "--kubeconfig",
    bed.plane.kubeconfig,
    "drain",
    node,
    "--delete-emptydir-data",
    "--timeout=150s",
  ]);
}

async function provision(): Promise<void> {
  for (const { metadata, spec } of await bed.client.list(PersistentVolumeClaim)) {
    const node = metadata.annotations?.["volume.kubernetes.io/selected-node"];
    const name = `pvc-${metadata.uid}`;
    if (!node || spec?.volumeName || (await bed.client.get(PersistentVolume, { name }))) continue;
    const onNode = { matchExpressions: [{ key: nodeLabels.hostname, operator: "In" as const, values: [node] }] };
    await bed.client.create(PersistentVolume, {
      metadata: { name },
      spec: {
        capacity: spec?.resources?.requests,
        accessModes: spec?.accessModes,
        storageClassName: spec?.storageClassName,
        claimRef: { name: metadata.name, namespace: metadata.namespace, uid: metadata.uid },
        csi: { driver: "disks.example.com", volumeHandle: name },
        nodeAffinity: spec?.storageClassName === "local" ? { required: { nodeSelectorTerms: [onNode] } } : undefined,
      },
    });
  }
}

/** Call it within `underWrites`. Each test adds the nodes that it wants. */
export function amongNodes(): void {
  let testing = false;
  let provisioning: Promise<void>;
  beforeAll(async () => {
    for (const [name, provisioner] of Object.entries(provisioners)) {
      await bed.client.create(StorageClass, {
        metadata: { name },
        provisioner,
        volumeBindingMode: "WaitForFirstConsumer",
      });
    }
  });
  beforeEach(() => {
    testing = true;
    provisioning = (async () => {
      for (; testing; await sleep(200)) await provision();
    })();
  });
  afterEach(async ({ task }) => {
    testing = false;
    await provisioning;
    if (task.result?.state === "fail") console.error((await events()).join("\n"), JSON.stringify(await base.status()));
    for (const { metadata } of await bed.client.list(Node))
      await bed.client.delete(Node, metadata).catch(ignoreNotFound);
  });
}

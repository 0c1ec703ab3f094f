import { afterAll, beforeAll, expect, onTestFinished } from "vitest";
import { LocalVolume } from "../kinds/local-volume.ts";
import type { PersistentVolumeClaimSpec } from "../kube/generated/core.ts";
import { Event, Node, PersistentVolume, PersistentVolumeClaim } from "../kube/generated/core.ts";
import { StorageClass } from "../kube/generated/storage.ts";
import type { Client } from "../sdk/index.ts";
import { eventually } from "../testing/eventually.ts";
import { startStorageCluster } from "./operator.fixture.ts";
import { selectedNodeAnnotation } from "./provision/request.ts";

export let cluster: Awaited<ReturnType<typeof startStorageCluster>>;
export let client: Client;
let serial = 0;

beforeAll(async () => {
  cluster = await startStorageCluster();
  client = cluster.client;
  await client.create(StorageClass, {
    metadata: { name: "kept" },
    provisioner: "local.amarre.dev",
    volumeBindingMode: "WaitForFirstConsumer",
    reclaimPolicy: "Retain",
    mountOptions: ["noatime"],
  });
});
afterAll(() => cluster?.stop());

/** A Node that the scheduler passes over, and its plugin. */
export async function addNode(prefix = "node") {
  const [name, hostname] = [`${prefix}-${++serial}`, `host-${serial}`];
  await client.create(Node, { metadata: { name, labels: { "kubernetes.io/hostname": hostname } } });
  const disks = await cluster.openDisks(hostname);
  const stopPlugin = cluster.startPlugin(name, disks);
  onTestFinished(stopPlugin);
  return { name, hostname, disks, stopPlugin };
}

/** Makes a claim, with the scheduler's choice of node when one is given. */
export async function addClaim(node: string | undefined, spec: PersistentVolumeClaimSpec = {}) {
  const key = { name: `claim-${++serial}` };
  await client.create(PersistentVolumeClaim, {
    metadata: { ...key, annotations: node ? { [selectedNodeAnnotation]: node } : {} },
    spec: { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "1Mi" } }, ...spec },
  });
  const records = async () => (await client.list(LocalVolume)).filter(({ spec }) => spec.claim.name === key.name);
  return {
    ...key,
    records,
    delete: () => client.delete(PersistentVolumeClaim, key),
    bound: () =>
      eventually(`${key.name} to bind`, async () => {
        const { status, spec } = (await client.get(PersistentVolumeClaim, key)) ?? {};
        const [record] = await records();
        return status?.phase === "Bound" && record?.spec.stage === "Offered" && { name: spec?.volumeName ?? "" };
      }),
    warned: (text: string) =>
      eventually(`an Event about ${text}`, async () => {
        const events = await client.list(Event, { fieldSelector: `involvedObject.name=${key.name},type=Warning` });
        return events.some(({ reason, message }) => reason === "ProvisioningFailed" && message?.includes(text));
      }),
    selectedNode: async () =>
      (await client.get(PersistentVolumeClaim, key))?.metadata.annotations?.[selectedNodeAnnotation],
    leavesNothing: (disks?: { ids(): Promise<string[]> }) =>
      eventually(`nothing to be left of ${key.name}`, async () => {
        expect(await records()).toEqual([]);
        expect((await client.list(PersistentVolume)).map(({ spec }) => spec?.claimRef?.name)).not.toContain(key.name);
        expect((await disks?.ids()) ?? []).toEqual([]);
        return true;
      }),
  };
}

/** `amarre uninstall` on a real API server, amid the objects that the operators leave. The tests follow on. */
import { afterAll, beforeAll, expect, test } from "vitest";
import { Cluster } from "../../kinds/cluster.ts";
import { Database } from "../../kinds/database.ts";
import { NodeClaim } from "../../kinds/node-claim.ts";
import { disruptedTaint, nodeLabels, reservedAnnotation, terminationFinalizer } from "../../kinds/node-labels.ts";
import { surplusTaint } from "../../kinds/node-move.ts";
import { surgedLabel } from "../../kinds/surge.ts";
import { VolumeSnapshot } from "../../kinds/volume-snapshot.ts";
import { ValidatingWebhookConfiguration } from "../../kube/generated/admission.ts";
import { CustomResourceDefinition } from "../../kube/generated/apiextensions.ts";
import { Deployment } from "../../kube/generated/apps.ts";
import { Node, PersistentVolume, Pod, ServiceAccount } from "../../kube/generated/core.ts";
import { Handover } from "../../sdk/index.ts";
import { driverName } from "../../storage/driver.ts";
import { reclaimFinalizer } from "../../storage/provision/persistent-volume.ts";
import { controlledAnnotation, finalizers } from "../../storage/snapshot/names.ts";
import { eventually } from "../../testing/eventually.ts";
import { image, onAws, startCluster, type TestCluster } from "../cluster.fixture.ts";
import { installedObjects, titleOf } from "../installed.ts";
import { systemNamespace } from "../manifests.ts";
import { type Part, partNames } from "../parts.ts";

let cluster: TestCluster;
const install = () => cluster.amarre(["install", ...image, ...onAws, "--no-wait"]);
const uninstall = (...args: string[]) => cluster.amarre(["uninstall", ...args]);
const left = async (part: Part) => (await installedObjects(cluster.client, part)).map(({ object }) => titleOf(object));
const containers = [{ name: "main", image: "app" }];
const othersFinalizer = "example.com/other";
const base = { metadata: { name: "base" }, spec: { storage: { size: "1Gi" } } };

const volumeSpec = (name: string) => ({
  ...{ capacity: { storage: "1Gi" }, accessModes: ["ReadWriteOnce"] },
  ...{ claimRef: { namespace: "default", name }, csi: { driver: driverName, volumeHandle: name } },
});

/** Makes the Cluster and its Database, with no operator to admit them. */
async function createUnchecked(): Promise<void> {
  const { client } = cluster;
  await client.delete(ValidatingWebhookConfiguration, { name: "amarre-postgres" });
  await eventually("the webhooks to be off", () => client.create(Cluster, base));
  await client.apply(Database, {
    metadata: { name: "orders", finalizers: ["cnpg.io/deleteDatabase"] },
    spec: { name: "orders", owner: "app", cluster: { name: "base" } },
  });
  await install();
}

beforeAll(async () => {
  cluster = await startCluster();
  const { client } = cluster;
  await install();
  await createUnchecked();
  const held = { finalizers: [terminationFinalizer, othersFinalizer], labels: { [nodeLabels.nodePool]: "pool" } };
  const nodeClassRef = { group: "karpenter.k8s.aws", kind: "EC2NodeClass", name: "default" };
  await client.create(NodeClaim, { metadata: { name: "a", ...held }, spec: { nodeClassRef, requirements: [] } });
  await client.patch(NodeClaim, { name: "a" }, { status: { providerID: "aws:///a/i-1" } }, { subresource: "status" });
  await client.create(Node, {
    metadata: { name: "a", ...held, annotations: { [reservedAnnotation]: "true" } },
    spec: { unschedulable: true, taints: [disruptedTaint, surplusTaint, { key: "own", effect: "NoSchedule" }] },
  });
  await client.create(Handover, {
    metadata: { name: "web", finalizers: ["amarre.dev/handover"] },
    spec: { pod: { name: "web", uid: "1" }, nodeName: "a", responder: "surge", reason: "Drifted" },
  });
  await client.create(ServiceAccount, { metadata: { name: "default" } });
  await client.create(Pod, {
    metadata: { name: "web", labels: { [surgedLabel]: "abc" } },
    spec: { nodeName: "a", containers, volumes: [{ name: "data", persistentVolumeClaim: { claimName: "data" } }] },
  });
  await client.create(PersistentVolume, {
    metadata: { name: "data", finalizers: [reclaimFinalizer] },
    spec: volumeSpec("data"),
  });
  for (const [name, annotations] of Object.entries({ ours: { [controlledAnnotation]: "true" }, stock: {} })) {
    const spec = { source: { persistentVolumeClaimName: "data" } };
    await client.create(VolumeSnapshot, { metadata: { name, annotations, finalizers: [finalizers.bound] }, spec });
  }
});
afterAll(() => cluster?.stop());

const everything = () =>
  cluster.kubectl(["get", "-A", "-o", "yaml", "nodes,nodeclaims,pods,pv,clusters,databases,handovers,deploy,sa"]);

test("a dry run prints the steps and changes nothing, and nor does an order that cannot be carried out", async () => {
  const before = await everything();
  const steps = await uninstall("--dry-run", "--delete-databases");
  expect(steps).toContain("delete Cluster default/base");
  expect(steps).toContain("remove the finalizer of Node a");
  const refused = (...args: string[]) => cluster.amarre.fails(["uninstall", ...args]);
  expect(await refused("--delete-databases", "--delete-nodes")).toContain("needs amarre-nodes to be running");
  expect(await refused("nodes", "--delete-databases")).toContain("goes with the postgres part");
  expect(await everything()).toBe(before);
});

test("databases are not deleted with nobody to erase their volumes, and a second try waits for the first's", async () => {
  const { client } = cluster;
  const [key, status] = [{ name: "erasing" }, { subresource: "status" } as const];
  const spec = { ...volumeSpec(key.name), persistentVolumeReclaimPolicy: "Delete" };
  await client.create(PersistentVolume, { metadata: key, spec });
  await client.patch(PersistentVolume, key, { status: { phase: "Released" } }, status);
  const refused = () => cluster.amarre.fails(["uninstall", "--delete-databases", "--timeout", "1s"]);
  expect(await refused()).toContain("--delete-databases needs amarre-storage to be running");
  expect(await client.list(Cluster)).toHaveLength(1);

  const counts = { replicas: 1, readyReplicas: 1, availableReplicas: 1 };
  await client.patch(Deployment, { namespace: systemNamespace, name: "amarre-storage" }, { status: counts }, status);
  await client.delete(Cluster, base.metadata);
  expect(await refused()).toContain("PersistentVolume erasing is still there");
  expect(await left("storage")).toContain("Deployment amarre-system/amarre-storage");
  await client.patch(PersistentVolume, key, { metadata: { finalizers: [] } });
  await client.delete(PersistentVolume, key);
  await createUnchecked();
});

test("while Karpenter runs, the nodes part takes back only what bears Amarre's name", async () => {
  const { client } = cluster;
  await cluster.runForeign("karpenter");
  const claim = await client.get(NodeClaim, { name: "a" });
  await uninstall("nodes");
  expect(await client.get(NodeClaim, { name: "a" })).toEqual(claim);
  const node = await client.get(Node, { name: "a" });
  expect(node?.metadata.finalizers).toContain(terminationFinalizer);
  expect(node?.spec?.taints).toContainEqual(disruptedTaint);
  expect(node?.spec?.unschedulable).toBeUndefined();
  expect(await client.list(Handover)).toEqual([]);
  expect(await left("nodes")).toEqual([]);
  expect(await left("postgres")).toContain("Deployment amarre-system/amarre-postgres");
  await cluster.runForeign("karpenter", 0);
});

test("it leaves the data, the machines and the CRDs, and no webhook, finalizer or taint of its own", async () => {
  const { client } = cluster;
  const definitions = await client.list(CustomResourceDefinition);
  const output = await uninstall();
  expect(output).toMatch(/keep the machine of NodeClaim a, .*aws:\/\/\/a\/i-1/);
  expect(output).toContain("keep Cluster default/base");
  expect(await client.list(CustomResourceDefinition)).toEqual(definitions);
  expect(await client.list(ValidatingWebhookConfiguration)).toEqual([]);
  expect(await client.list(Handover)).toEqual([]);

  const holds: Record<string, unknown> = {};
  for (const kind of [Node, NodeClaim, Cluster, Database, PersistentVolume, VolumeSnapshot]) {
    for (const object of await client.list(kind)) {
      expect(object.metadata.deletionTimestamp).toBeUndefined();
      holds[titleOf(object)] = object.metadata.finalizers ?? [];
    }
  }
  expect(holds).toEqual({
    "Node a": [othersFinalizer],
    "NodeClaim a": [othersFinalizer],
    "Cluster default/base": [],
    "Database default/orders": [],
    "PersistentVolume data": ["kubernetes.io/pv-protection"],
    "VolumeSnapshot default/ours": [],
    "VolumeSnapshot default/stock": [finalizers.bound],
  });
  const { unschedulable, taints } = (await client.get(Node, { name: "a" }))?.spec ?? {};
  expect([unschedulable, taints?.map(({ key }) => key)]).toEqual([undefined, ["own", "node.kubernetes.io/not-ready"]]);
  expect((await client.get(Pod, { name: "web" }))?.metadata.labels).toEqual({ "pod-template-hash": "abc" });
});

test("the volume plugin stays for as long as a pod has a volume mounted", async () => {
  expect(await uninstall()).toContain("keep amarre-storage-node, since pod default/web has a volume mounted");
  expect(await left("storage")).toContain("DaemonSet amarre-system/amarre-storage-node");
  await cluster.client.delete(Pod, { name: "web" }, { gracePeriodSeconds: 0 });
  await uninstall();
  expect((await Promise.all(partNames.map(left))).flat()).toEqual([]);
  expect(await cluster.client.get(PersistentVolume, { name: "data" })).toBeDefined();
});

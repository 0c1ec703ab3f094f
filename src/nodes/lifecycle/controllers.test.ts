import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, describe, test } from "vitest";
import { AKSNodeClass } from "../../kinds/aks-node-class.ts";
import { LocalNodeClass } from "../../kinds/local-node-class.ts";
import { NodeClaim } from "../../kinds/node-claim.ts";
import {
  doNotDisruptAnnotation,
  kubernetesVersionAnnotation,
  nodeLabels,
  repairAfterAnnotation,
  startTimeoutAnnotation,
} from "../../kinds/node-labels.ts";
import { NodePool } from "../../kinds/node-pool.ts";
import { Node, PersistentVolume, PersistentVolumeClaim, Pod } from "../../kube/generated/core.ts";
import { PodDisruptionBudget } from "../../kube/generated/policy.ts";
import { VolumeAttachment } from "../../kube/generated/storage.ts";
import { bindLocalVolume, conditionOf, eventually, observations, ofType, oneOf } from "../observations.fixture.ts";
import { startNodesCluster } from "../operator.fixture.ts";
import { createClaim } from "../provision/new-claim.ts";

let cluster: Awaited<ReturnType<typeof startNodesCluster>>;
const refused = new Map();
beforeAll(async () => {
  cluster = await startNodesCluster();
  cluster.hooks.refuse = (labels) => refused.get(labels[nodeLabels.instanceType])?.(labels) ?? false;
});
afterAll(() => cluster.stop());

const { eventOn, drainBlockedBy } = observations(() => cluster.client);
/** No voluntary disruption, so that what happens is the lifecycle's doing. */
const disruption = { consolidateAfter: "Never", budgets: [{ nodes: "0" }] };
const claimNamed = (name) => cluster.client.get(NodeClaim, { name });
const gone = (name) =>
  eventually(
    `${name} to go`,
    async () => !cluster.fleet.get(name) && !(await claimNamed(name)) && !(await cluster.client.get(Node, { name })),
  );
const drifts = (name, reason) =>
  eventually(`${name} to have the drift ${reason}`, async () => {
    const drifted = conditionOf(await claimNamed(name), "Drifted");
    return drifted?.reason === reason && (drifted ?? true);
  });
const forbidEvictions = (app) =>
  cluster.client.create(PodDisruptionBudget, {
    metadata: { name: app },
    spec: { maxUnavailable: 0, selector: { matchLabels: { app } } },
  });

/** A pool with one pod on each of `count` nodes. */
async function poolOf(name, count, { template = {}, pod = {}, ...rest } = {}) {
  const pool = await cluster.pool(name, { disruption, template: { ...ofType("m5.large"), ...template }, ...rest });
  await pool.deploy(count, { cpu: "1200m" }, pod);
  const pods = await pool.running(count);
  return { ...pool, pod: pods[0], names: pods.map(({ spec }) => spec.nodeName) };
}

/** Kubernetes would take two minutes to miss a simulated node. */
async function switchOff(name) {
  await cluster.faults.kill(name);
  const conditions = [{ type: "Ready", status: "Unknown", lastTransitionTime: new Date().toISOString() }];
  await cluster.client.patch(Node, { name }, { status: { conditions } }, { subresource: "status" });
}

describe.concurrent("a launch", () => {
  test("falls back to another zone, and to on-demand when spot is sold out", async ({ expect }) => {
    refused.set(
      "m6i.large",
      (labels) => labels[nodeLabels.capacityType] === "spot" || labels[nodeLabels.zone] !== "us-east-1c",
    );
    const requirements = [
      oneOf(nodeLabels.instanceType, "m6i.large"),
      oneOf(nodeLabels.capacityType, "spot", "on-demand"),
    ];
    const pool = await poolOf("fallback", 1, { template: { requirements } });
    expect((await pool.claims()).map(({ metadata }) => metadata.labels)).toMatchObject([
      { [nodeLabels.capacityType]: "on-demand", [nodeLabels.zone]: "us-east-1c" },
    ]);
  });

  test("keeps to the pool's limit, even if every claim falls back to a larger type", async ({ expect }) => {
    refused.set("r6i.large", () => true);
    const pool = await cluster.pool("capped", {
      disruption,
      limits: { cpu: 6 },
      template: ofType("r6i.large", "c6i.xlarge"),
    });
    const { spec } = await cluster.client.get(NodePool, { name: "capped" });
    const labels = { [nodeLabels.nodePool]: "capped", [nodeLabels.instanceType]: "r6i.large" };
    const metadata = (name) => ({ name, labels });
    await Promise.all(
      ["capped-a", "capped-b"].map((name) =>
        cluster.client.create(NodeClaim, { metadata: metadata(name), spec: spec.template.spec }),
      ),
    );
    const [claim] = await eventually("one launched claim to be left", async () => {
      const claims = await pool.claims();
      return claims.length === 1 && claims[0].status?.capacity && claims;
    });
    expect(claim.status.capacity.cpu).toBe("4");
    expect(cluster.fleet.list().filter(({ name }) => name.startsWith("capped"))).toHaveLength(1);
  });

  test("whose create is answered with a time-out, and lands late, makes one claim", async ({ expect }) => {
    const { client } = cluster;
    const pool = await cluster.pool("late", { disruption, template: ofType("m5.large") });
    const { spec } = await client.get(NodePool, { name: "late" });
    const draft = { metadata: { name: "late-a", labels: { [nodeLabels.nodePool]: "late" } }, spec: spec.template.spec };
    let inFlight: (() => Promise<unknown>) | undefined;
    async function create(kind, wanted) {
      if (inFlight) return inFlight().then(() => client.create(kind, wanted));
      inFlight = () => client.create(kind, wanted);
      throw new Error("no answer within 30 s");
    }
    const context = { create, fetch: (kind, name) => client.get(kind, { name }), signal: new AbortController().signal };
    const { metadata } = await createClaim(draft, context);
    expect((await pool.claims()).map((claim) => claim.metadata.uid)).toEqual([metadata.uid]);
  });

  test("whose node does not start in the pool's time is given up, and its machine ended", async ({ expect }) => {
    const pool = await cluster.pool("stuck", {
      annotations: { [startTimeoutAnnotation]: "2s" },
      template: { startupTaints: [{ key: "cni", effect: "NoSchedule" }] },
    });
    await pool.deploy(1, { cpu: "1" });
    const { message } = await eventOn("stuck", "InitializationTimedOut");
    expect(message).toContain("cni:NoSchedule");
    await pool.deploy(0, { cpu: "1" });
    await gone(/NodeClaim (\S+)/.exec(message)[1]);
  });
});

describe.concurrent("drift", () => {
  test("follows the pool and the node class, ends when they change back, and ignores a taint by hand", async ({
    expect,
  }) => {
    const { client } = cluster;
    await client.create(AKSNodeClass, { metadata: { name: "drifting" }, spec: { maxPods: 30 } });
    const nodeClassRef = { group: "karpenter.azure.com", kind: "AKSNodeClass", name: "drifting" };
    const [name] = (await poolOf("drifting", 1, { template: { nodeClassRef, requirements: [] } })).names;
    const taints = [{ key: "by-hand", effect: "PreferNoSchedule" }];
    await client.patch(Node, { name }, { spec: { taints } });
    const edit = (template) => client.patch(NodePool, { name: "drifting" }, { spec: { template } });

    await edit({ metadata: { labels: { team: "a" } } });
    expect((await drifts(name, "NodePoolDrifted")).message).toContain("spec.template.metadata");
    await edit({ metadata: { labels: null }, spec: { requirements: [oneOf(nodeLabels.capacityType, "reserved")] } });
    expect((await drifts(name, "RequirementsDrifted")).message).toContain(nodeLabels.capacityType);
    await edit({ spec: { requirements: [oneOf("beta.kubernetes.io/os", "linux")] } });
    await drifts(name, undefined);
    await client.patch(AKSNodeClass, { name: "drifting" }, { spec: { maxPods: 40 } });
    await drifts(name, "NodeClassDrifted");
    expect((await client.get(Node, { name })).spec.taints).toContainEqual(taints[0]);
  });

  test("follows the pool's Kubernetes version and the provider's image", async ({ expect }) => {
    const { client } = cluster;
    await client.create(LocalNodeClass, { metadata: { name: "pinned" } });
    const template = { nodeClassRef: { group: "amarre.dev", kind: "LocalNodeClass", name: "pinned" } };
    const [name] = (await poolOf("pinned", 1, { template, annotations: { [kubernetesVersionAnnotation]: "1.33" } }))
      .names;
    expect((await client.get(Node, { name })).status.nodeInfo.kubeletVersion).toMatch(/^v1\.33\./);
    const pin = (version) =>
      client.patch(
        NodePool,
        { name: "pinned" },
        { metadata: { annotations: { [kubernetesVersionAnnotation]: version } } },
      );

    await pin("1.99");
    expect((await drifts(name, "KubernetesVersionDrifted")).message).toMatch(/run 1\.34$/);
    await pin("1.32");
    expect((await eventOn("pinned", "NoNodeImage")).message).toContain("no node image has Kubernetes 1.32");
    await drifts(name, undefined);
    cluster.hooks.image = (image, nodeClass) =>
      nodeClass?.metadata.name === "pinned" ? { ...image, id: "new" } : image;
    await pin("1.33");
    await drifts(name, "ImageDrifted");
  });
});

describe.concurrent("a drain", () => {
  test("overrides a budget and do-not-disrupt at the terminationGracePeriod", async ({ expect }) => {
    await forbidEvictions("impatient");
    const template = { terminationGracePeriod: "6s" };
    const { pod, names } = await poolOf("impatient", 1, { template, pod: { terminationGracePeriodSeconds: 4 } });
    await cluster.client.patch(Pod, pod.metadata, { metadata: { annotations: { [doNotDisruptAnnotation]: "true" } } });
    await cluster.client.delete(NodeClaim, { name: names[0] });
    const { deletionTimestamp } = (await claimNamed(names[0])).metadata;
    await gone(names[0]);
    expect(Date.now()).toBeGreaterThan(Date.parse(deletionTimestamp) + 2000);
    await eventually("the pod to go", async () => !(await cluster.client.get(Pod, pod.metadata)));
  });

  test("never discards a local volume for the terminationGracePeriod", async ({ expect }) => {
    const { client } = cluster;
    const { pod, names } = await poolOf("precious", 1, { template: { terminationGracePeriod: "0s" } });
    await bindLocalVolume(client, "precious", names[0]);
    await client.delete(NodeClaim, { name: names[0] });
    await drainBlockedBy(names[0], "LocalVolume");
    expect(cluster.fleet.get(names[0])).toBeDefined();
    expect((await client.get(Pod, pod.metadata)).metadata.deletionTimestamp).toBeUndefined();
    await client.delete(PersistentVolumeClaim, { name: "precious" });
    await client.delete(PersistentVolume, { name: "precious" });
    await gone(names[0]);
  });

  test("keeps the machine for another driver's local volume, even once its Node is gone", async ({ expect }) => {
    const { client, fleet } = cluster;
    const [name] = (await poolOf("foreign", 1)).names;
    const key = "topology.topolvm.io/node";
    await client.patch(Node, { name }, { metadata: { labels: { [key]: name } } });
    const nodeAffinity = { required: { nodeSelectorTerms: [{ matchExpressions: [oneOf(key, name)] }] } };
    await bindLocalVolume(client, "foreign", name, { nodeAffinity });
    await client.delete(Node, { name });
    await drainBlockedBy(name, "LocalVolume");
    await client.patch(Node, { name }, { metadata: { finalizers: null } });
    await sleep(5000);
    expect([await client.get(Node, { name }), fleet.get(name)]).toEqual([undefined, expect.anything()]);
    for (const kind of [PersistentVolumeClaim, PersistentVolume]) await client.delete(kind, { name: "foreign" });
    await gone(name);
  });

  test("waits for volumes to detach", async ({ expect }) => {
    const { client } = cluster;
    const [name] = (await poolOf("attached", 1)).names;
    await client.create(VolumeAttachment, {
      metadata: { name: "attached" },
      spec: { attacher: "ebs.csi.aws.com", nodeName: name, source: { persistentVolumeName: "disk" } },
    });
    await client.delete(NodeClaim, { name });
    const waiting = await eventually("the wait", async () => conditionOf(await claimNamed(name), "VolumesDetached"));
    expect(waiting.message).toContain("PersistentVolume/disk");
    expect(cluster.fleet.get(name)).toBeDefined();
    await client.delete(VolumeAttachment, { name: "attached" });
    await gone(name);
  });
});

describe.concurrent("a spot notice", () => {
  const template = {
    requirements: [oneOf(nodeLabels.instanceType, "m5a.large"), oneOf(nodeLabels.capacityType, "spot")],
  };

  test("has the node replaced elsewhere before its pod is evicted, whatever the pool's budgets", async ({ expect }) => {
    const { client } = cluster;
    const startupTaints = [{ key: "cni", effect: "NoSchedule" }];
    const pool = await cluster.pool("spot", { disruption, template: { ...template, startupTaints } });
    const starting = () =>
      eventually("a node that waits for its startup taint", async () =>
        (await pool.claims()).find((claim) => conditionOf(claim, "Ready")?.reason === "StartupTaint"),
      );
    const start = ({ metadata }) => client.patch(Node, metadata, { spec: { taints: [] } });
    await pool.deploy(1, { cpu: "1" });
    const first = await starting();
    await start(first);
    const [pod] = await pool.running(1);
    await eventually(
      "the claim to be Ready",
      async () => conditionOf((await pool.claims())[0], "Ready").status === "True",
    );

    await cluster.fleet.interrupt(first.metadata.name, new Date(Date.now() + 600_000));
    const second = await starting();
    expect(second.metadata.labels[nodeLabels.zone]).not.toBe(first.metadata.labels[nodeLabels.zone]);
    expect((await client.get(Pod, pod.metadata)).metadata.deletionTimestamp).toBeUndefined();
    await start(second);
    await gone(first.metadata.name);
    expect((await pool.running(1))[0].spec.nodeName).toBe(second.metadata.name);
    expect(await pool.claims()).toHaveLength(1);
  });

  test("leaves a local volume's machine for the provider to take, and then clears its Node away", async ({
    expect,
  }) => {
    const [name] = (await poolOf("taken", 1)).names;
    await bindLocalVolume(cluster.client, "taken", name);
    await cluster.fleet.interrupt(name, new Date(Date.now() + 600_000));
    await drainBlockedBy(name, "LocalVolume");
    expect((await claimNamed(name)).status.removal.reason).toBe("Interrupted");
    await cluster.fleet.interrupt(name, new Date());
    await gone(name);
  });
});

describe.concurrent("repair", () => {
  const annotations = { [repairAfterAnnotation]: "3s" };

  test("stops while over a fifth of a pool is down, and then replaces a node despite its pod's budget", async ({
    expect,
  }) => {
    await forbidEvictions("ailing");
    const pool = await poolOf("ailing", 3, { annotations });
    const [dead, healed] = pool.names;
    await Promise.all([switchOff(dead), switchOff(healed)]);
    expect((await eventOn(dead, "RepairBlocked")).message).toContain("2 of the pool's 3 nodes are down");
    await cluster.faults.heal(healed);
    await gone(dead);
    expect((await pool.running(3)).map(({ spec }) => spec.nodeName)).toContain(healed);
  });

  test("keeps a dead node's disks until their claim is given up", async ({ expect }) => {
    const [name] = (await poolOf("asleep", 1, { annotations })).names;
    await bindLocalVolume(cluster.client, "asleep", name, { persistentVolumeReclaimPolicy: "Delete" });
    await switchOff(name);
    expect((await eventOn(name, "RepairBlocked")).message).toContain("PersistentVolume/asleep");
    expect((await claimNamed(name)).metadata.deletionTimestamp).toBeUndefined();
    await cluster.client.delete(PersistentVolumeClaim, { name: "asleep" });
    await gone(name);
  });
});

test.concurrent("leaked machines are collected, but no stranger's, and none with a local volume", async ({
  expect,
}) => {
  const { client, fleet } = cluster;
  const [leaked, holding] = (await poolOf("leaky", 2)).names;
  const model = fleet.get(leaked);
  await fleet.launch("stranger", { ...model, tags: { ...model.tags, cluster: "another" } });
  await fleet.launch("untagged", { ...model, tags: {} });
  await bindLocalVolume(client, "leaky", holding);
  await forbidEvictions("leaky");
  for (const name of [leaked, holding]) {
    await client.delete(NodeClaim, { name });
    await client.patch(NodeClaim, { name }, { metadata: { finalizers: null } });
  }
  await eventOn(leaked, "Leaked");
  await client.delete(PodDisruptionBudget, { name: "leaky" });
  await gone(leaked);
  expect((await eventOn(holding, "Leaked")).message).toContain("PersistentVolume/leaky");
  expect([holding, "stranger", "untagged"].filter((name) => fleet.get(name))).toHaveLength(3);
});

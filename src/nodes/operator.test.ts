import { afterAll, beforeAll, describe, test } from "vitest";
import { claimAnnotations, NodeClaim } from "../kinds/node-claim.ts";
import { nodeLabels, steeringAnnotation } from "../kinds/node-labels.ts";
import { NodePool } from "../kinds/node-pool.ts";
import { DaemonSet, Deployment } from "../kube/generated/apps.ts";
import { Node, PersistentVolume, PersistentVolumeClaim, Pod } from "../kube/generated/core.ts";
import { PodDisruptionBudget } from "../kube/generated/policy.ts";
import {
  allGone,
  bindLocalVolume,
  conditionOf,
  eventually,
  observations,
  ofType,
  oneOf,
} from "./observations.fixture.ts";
import { startNodesCluster } from "./operator.fixture.ts";

let cluster: Awaited<ReturnType<typeof startNodesCluster>>;
beforeAll(async () => {
  cluster = await startNodesCluster();
});
afterAll(() => cluster.stop());

const { eventOn, drainBlockedBy } = observations(() => cluster.client);
const labelOf = (key) => (object) => object.metadata.labels[key];

describe.concurrent("the nodes operator", () => {
  test("gives pending pods nodes with the pool's labels and taints, and removes them once empty", async ({
    expect,
  }) => {
    const taints = [{ key: "team", value: "web", effect: "NoSchedule" }];
    const labels = { "node-role.kubernetes.io/web": "" };
    const pool = await cluster.pool("web", { labels, template: { ...ofType("m5.large"), taints } });
    await pool.deploy(4, { cpu: "900m" }, { tolerations: [{ key: "team", operator: "Exists" }] });
    await pool.running(4);
    const nodes = await eventually("open nodes", async () => {
      const all = await pool.nodes();
      return all.every(({ spec }) => spec.taints.length === 1) && all;
    });
    expect(nodes).toHaveLength(2);
    for (const node of nodes) {
      expect(node.spec.taints).toEqual(taints);
      expect(node.metadata.labels).toMatchObject({ ...labels, [nodeLabels.initialized]: "true" });
      expect(node.metadata.annotations[claimAnnotations.hourlyPrice]).toBe("0.096");
    }
    await eventually(
      "the pool's status",
      async () => (await cluster.client.get(NodePool, { name: "web" })).status?.resources.cpu === "4",
    );

    await cluster.client.delete(Deployment, { name: "web" });
    await allGone(pool);
    expect(nodes.map(({ metadata }) => cluster.fleet.get(metadata.name))).toEqual([undefined, undefined]);
  });

  test("a tight plan is followed: its pods and the DaemonSet's all run, on no further node", async ({ expect }) => {
    const pool = await cluster.pool("tight", { template: ofType("c5.xlarge") });
    const nodeSelector = { [nodeLabels.nodePool]: "tight" };
    const containers = [{ name: "main", image: "app:1", resources: { requests: { cpu: "400m" } } }];
    const template = { metadata: { labels: { app: "daemon" } }, spec: { containers, nodeSelector } };
    await cluster.client.create(DaemonSet, {
      metadata: { name: "daemon" },
      spec: { selector: { matchLabels: { app: "daemon" } }, template },
    });
    await pool.deploy(3, { cpu: "2500m" }, {}, "big");
    await pool.deploy(12, { cpu: "250m" }, {}, "small");
    await Promise.all([pool.running(3, "big"), pool.running(12, "small"), pool.running(3, "daemon")]);
    expect(await pool.claims()).toHaveLength(3);
  });

  test("with steering off, the scheduler places the pods", async ({ expect }) => {
    const pool = await cluster.pool("unsteered", {
      annotations: { [steeringAnnotation]: "off" },
      template: ofType("m5.large"),
    });
    await pool.deploy(1, { cpu: "1" });
    const [pod] = await pool.running(1);
    expect((await eventOn(pod.metadata.name, "Scheduled")).reportingComponent).toBe("default-scheduler");
  });

  test("spreads over zones and buys spot and GPUs from Azure's and AWS's catalogues", async ({ expect }) => {
    const nodeClassRef = { group: "karpenter.azure.com", kind: "AKSNodeClass", name: "default" };
    const azure = await cluster.pool("azure", { template: { nodeClassRef } });
    const labelSelector = { matchLabels: { app: "azure" } };
    const spread = {
      maxSkew: 1,
      minDomains: 3,
      topologyKey: nodeLabels.zone,
      whenUnsatisfiable: "DoNotSchedule",
      labelSelector,
    };
    await azure.deploy(3, { cpu: "100m" }, { topologySpreadConstraints: [spread] });
    const gpu = await cluster.pool("gpu", {
      template: { requirements: [oneOf(nodeLabels.capacityType, "spot", "on-demand")] },
    });
    await gpu.deploy(1, { "nvidia.com/gpu": 1 });
    await Promise.all([azure.running(3), gpu.running(1)]);
    expect(new Set((await azure.nodes()).map(labelOf(nodeLabels.zone))).size).toBe(3);
    expect((await azure.nodes()).map(labelOf(nodeLabels.instanceType))[0]).toMatch(/^Standard_/);
    expect((await gpu.nodes()).map(labelOf(nodeLabels.capacityType))).toEqual(["spot"]);
  });

  test("stops at the pool's limit, and tells the pod", async ({ expect }) => {
    const pool = await cluster.pool("limited", { limits: { cpu: 4 }, template: ofType("m5.large") });
    await pool.deploy(3, { cpu: "1500m" });
    await pool.running(2);
    const waiting = (await pool.pods()).find(({ spec }) => !spec.nodeName);
    expect((await eventOn(waiting.metadata.name, "NoNodeFits")).message).toMatch(/limit/);
    expect(await pool.claims()).toHaveLength(2);
  });

  test("buys one machine when the answer to a launch is lost, and another type when one is sold out", async ({
    expect,
  }) => {
    let lost = 0;
    cluster.hooks.afterLaunch = (claim) => {
      if (claim.startsWith("unlucky") && lost++ === 0) throw new Error("connection reset");
    };
    cluster.hooks.refuse = (labels) => labels[nodeLabels.instanceType] === "r6a.large";
    const pool = await cluster.pool("unlucky", { template: ofType("r6a.large", "c5.2xlarge", "c5.xlarge") });
    await pool.deploy(1, { cpu: "1" });
    await pool.running(1);
    expect(lost).toBeGreaterThan(1);
    expect(cluster.fleet.list().filter(({ name }) => name.startsWith("unlucky"))).toHaveLength(1);
    const [claim] = await pool.claims();
    expect(claim.metadata.labels).toMatchObject({
      [nodeLabels.instanceType]: "c5.xlarge",
      "karpenter.k8s.aws/instance-family": "c5",
    });
    expect(claim.metadata.annotations[claimAnnotations.hourlyPrice]).toBe("0.17");
  });

  test("a node that holds a bound local volume outlives its empty neighbour and its own deletion", async ({
    expect,
  }) => {
    const { client } = cluster;
    const pool = await cluster.pool("data", {
      template: ofType("m5.large"),
      disruption: { budgets: [{ nodes: "100%" }] },
    });
    await pool.deploy(2, { cpu: "1500m" });
    const name = (await pool.running(2))[0].spec.nodeName;
    await bindLocalVolume(client, "kept", name);
    await client.delete(Deployment, { name: "data" });
    await eventually("the empty node to go", async () => (await pool.claims()).length === 1);
    expect(conditionOf(await client.get(NodeClaim, { name }), "Consolidatable")).toBeUndefined();

    await client.delete(NodeClaim, { name });
    expect((await drainBlockedBy(name, "LocalVolume")).message).toContain("kept");
    expect(cluster.fleet.get(name)).toBeDefined();
    await client.delete(PersistentVolumeClaim, { name: "kept" });
    await client.delete(PersistentVolume, { name: "kept" });
    await allGone(pool);
  });

  test("deleting a Node drains it by eviction, which a budget and do-not-disrupt can hold up", async ({ expect }) => {
    const { client } = cluster;
    const pool = await cluster.pool("drained", { template: ofType("m5.large") });
    await client.create(PodDisruptionBudget, {
      metadata: { name: "drained" },
      spec: { minAvailable: 1, selector: { matchLabels: { app: "drained" } } },
    });
    await pool.deploy(1, { cpu: "1" });
    const [pod] = await pool.running(1);
    const name = pod.spec.nodeName;
    await client.delete(Node, { name });
    expect((await drainBlockedBy(name, "EvictionRefused")).message).toContain(pod.metadata.name);

    await client.patch(Pod, pod.metadata, { metadata: { annotations: { "karpenter.sh/do-not-disrupt": "true" } } });
    await drainBlockedBy(name, "DoNotDisrupt");
    await client.delete(PodDisruptionBudget, { name: "drained" });
    await client.patch(Pod, pod.metadata, { metadata: { annotations: null } });
    await eventually("the Node to go", async () => !(await client.get(Node, { name })));
    expect(cluster.fleet.get(name)).toBeUndefined();
    expect((await pool.running(1))[0].spec.nodeName).not.toBe(name);
  });

  test("a pool with labels that no node may have is refused, or told so, and holds up no other", async ({ expect }) => {
    await expect(cluster.pool("same-host", { labels: { [nodeLabels.hostname]: "x" } })).rejects.toThrow(
      /metadata.labels.*set for each node/,
    );
    await expect(cluster.pool("bad-value", { labels: { team: "web/api" } })).rejects.toThrow(/labels.team/);
    const [bad, good] = [await cluster.pool("bad-key", { labels: { "a b": "c" } }), await cluster.pool("good")];
    await bad.deploy(1, { cpu: "1" });
    expect((await eventOn("bad-key", "NodeClaimRefused")).message).toContain("a b");
    await good.deploy(1, { cpu: "1" });
    await good.running(1);
  });

  test("a startup taint holds a node's pods back, and deleting the pool removes the node", async ({ expect }) => {
    const { client } = cluster;
    const pool = await cluster.pool("slow", { template: { startupTaints: [{ key: "cni", effect: "NoSchedule" }] } });
    await pool.deploy(1, { cpu: "1" });
    await eventually(
      "the claim to wait",
      async () => conditionOf((await pool.claims())[0], "Ready")?.reason === "StartupTaint",
    );
    expect((await pool.pods())[0].spec.nodeName).toBeUndefined();
    await eventually("the taint to be lifted", async () => {
      const [{ metadata, spec }] = await pool.nodes();
      const taints = spec.taints.filter(({ key }) => key !== "cni");
      return client.patch(Node, metadata, {
        metadata: { resourceVersion: metadata.resourceVersion },
        spec: { taints },
      });
    });
    await pool.running(1);
    expect(await pool.claims()).toHaveLength(1);
    await client.delete(NodePool, { name: "slow" });
    await allGone(pool);
  });

  test("a pool that can launch nothing says which field is at fault", async ({ expect }) => {
    await cluster.pool("unserved", {
      template: { nodeClassRef: { group: "example.com", kind: "OtherClass", name: "x" } },
    });
    await cluster.pool("impossible", { template: ofType("m5.enormous") });
    expect((await eventOn("unserved", "NodeClassNotServed")).message).toContain("nodeClassRef.kind: OtherClass");
    expect((await eventOn("impossible", "NoInstanceType")).message).toContain(nodeLabels.instanceType);
  });
});

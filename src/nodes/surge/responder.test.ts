import { afterAll, beforeAll, describe, test } from "vitest";
import { Deployment } from "../../kube/generated/apps.ts";
import { Node, Pod } from "../../kube/generated/core.ts";
import { PodDisruptionBudget } from "../../kube/generated/policy.ts";
import { controllerOf } from "../../kube/kind.ts";
import { Handover, trueCondition } from "../../sdk/index.ts";
import { eventually } from "../../testing/eventually.ts";
import { census } from "../census.fixture.ts";
import { startNodesCluster } from "../operator.fixture.ts";

let cluster: Awaited<ReturnType<typeof startNodesCluster>>;
beforeAll(async () => {
  cluster = await startNodesCluster();
});
afterAll(() => cluster.stop());

const ofType = (...values) => ({ requirements: [{ key: "node.kubernetes.io/instance-type", operator: "In", values }] });

async function deploy(app, podSpec = {}) {
  const containers = [{ name: "main", image: "app", resources: { requests: { cpu: "100m" } } }];
  const template = {
    metadata: { labels: { app }, annotations: { "amarre.dev/handover": "surge" } },
    spec: { containers, nodeSelector: { "karpenter.sh/nodepool": app }, ...podSpec },
  };
  await cluster.client.create(Deployment, {
    metadata: { name: app },
    spec: { selector: { matchLabels: { app } }, template },
  });
}

/** A pod whose node is closed, so that its replacement waits for room. */
async function halfway(name) {
  const { client } = cluster;
  const pool = await cluster.pool(name, { template: ofType("m5.large"), replicas: 1 });
  await deploy(name);
  const [pod] = await pool.running(1);
  const { nodeName } = pod.spec;
  await client.patch(Node, { name: nodeName }, { spec: { taints: [{ key: "closed", effect: "NoSchedule" }] } });
  const spec = {
    pod: { name: pod.metadata.name, uid: pod.metadata.uid },
    nodeName,
    responder: "surge",
    reason: "Drifted",
  };
  await client.create(Handover, { metadata: { name }, spec });
  await eventually("a replacement", async () => (await pool.pods()).length === 2);
  return { pool, pod };
}

describe.concurrent("surge", { timeout: 240_000 }, () => {
  test("an idle node goes though its one replica has minAvailable: 1, and ready replicas never reach zero", async ({
    expect,
  }) => {
    const { client } = cluster;
    const pool = await cluster.pool("web", { template: ofType("m5.large", "m5.4xlarge") });
    await pool.deploy(1, { cpu: "12" }, {}, "batch");
    await pool.running(1, "batch");
    await deploy("web");
    await client.create(PodDisruptionBudget, {
      metadata: { name: "web" },
      spec: { minAvailable: 1, selector: { matchLabels: { app: "web" } } },
    });
    const [old] = await pool.running(1);
    await eventually(
      "the budget to count the pod",
      async () => (await client.get(PodDisruptionBudget, { name: "web" })).status?.currentHealthy,
    );

    const counted = await census(client, Pod, "app=web", (pod) => trueCondition(pod, "Ready"));
    await client.delete(Deployment, { name: "batch" });
    await eventually("the idle node to go", async () => !(await client.get(Node, { name: old.spec.nodeName })), {
      timeoutMs: 180_000,
    });
    expect(await counted()).toEqual({ fewest: 1, most: 2 });
    expect(await pool.pods()).toHaveLength(1);
    expect((await pool.claims()).map(({ metadata }) => metadata.labels["node.kubernetes.io/instance-type"])).toEqual([
      "m5.large",
    ]);
    expect((await client.get(Deployment, { name: "web" })).metadata.generation).toBe(1);
  });

  test("a cancelled move gives the pod back to its ReplicaSet, and drops the replacement", async ({ expect }) => {
    const { pool, pod } = await halfway("cancelled");
    await cluster.client.delete(Handover, { name: "cancelled" });
    const [left] = await eventually("one pod", async () => ((pods) => pods.length === 1 && pods)(await pool.pods()));
    expect([left.metadata.uid, left.metadata.labels, controllerOf(left.metadata)]).toEqual([
      pod.metadata.uid,
      pod.metadata.labels,
      controllerOf(pod.metadata),
    ]);
  });

  test("the old pod does not outlive a Deployment that is deleted halfway", async ({ expect }) => {
    const { pool } = await halfway("deleted");
    expect(trueCondition(await cluster.client.get(Handover, { name: "deleted" }), "Completed")).toBeUndefined();
    await cluster.client.delete(Deployment, { name: "deleted" });
    await eventually("both pods to go", async () => (await pool.pods()).length === 0);
  });
});

import { dirname, join } from "node:path";
import { afterAll, beforeAll, expect, it } from "vitest";
import { NodePool } from "../kinds/node-pool.ts";
import { Client } from "../kube/client.ts";
import { CustomResourceDefinition } from "../kube/generated/apiextensions.ts";
import { Deployment } from "../kube/generated/apps.ts";
import { Node, Pod, ServiceAccount } from "../kube/generated/core.ts";
import { PodDisruptionBudget } from "../kube/generated/policy.ts";
import { ClusterRole, ClusterRoleBinding } from "../kube/generated/rbac.ts";
import { startTestPlane, type TestPlane } from "../testing/control-plane.ts";
import { eventually } from "../testing/eventually.ts";
import { forecast } from "./forecast.ts";
import { managed, node, nodePool, ownedBy, podSpec, runningPod, workload } from "./inventory.fixture.ts";
import { Inventory } from "./inventory.ts";
import { readCluster } from "./read-cluster.ts";

let cluster: TestPlane;

/** A client of a user who may list these resources and do nothing else. */
async function listerOf(user: string, resources: string[]): Promise<Client> {
  const { client, plane, kubeconfig } = cluster;
  const [metadata, apiGroup] = [{ name: user }, "rbac.authorization.k8s.io"];
  await client.create(ClusterRole, { metadata, rules: [{ apiGroups: ["*"], resources, verbs: ["list"] }] });
  await client.create(ClusterRoleBinding, {
    metadata,
    roleRef: { apiGroup, kind: "ClusterRole", name: user },
    subjects: [{ apiGroup, kind: "User", name: user }],
  });
  const path = join(dirname(kubeconfig), `${user}.kubeconfig`);
  await plane.writeKubeconfig(path, { user });
  const lister = await Client.connect({ kubeconfig: path });
  await eventually(`${user} to be authorised`, () => lister.list(Pod));
  return lister;
}

async function forecastAs(client: Client) {
  const inventory = new Inventory();
  await readCluster(inventory, client);
  return forecast(inventory);
}

beforeAll(async () => {
  cluster = await startTestPlane({ controllers: false });
  const { client } = cluster;
  const schema = { openAPIV3Schema: { type: "object", "x-kubernetes-preserve-unknown-fields": true } };
  await client.create(CustomResourceDefinition, {
    metadata: { name: "nodepools.karpenter.sh" },
    spec: {
      group: "karpenter.sh",
      scope: "Cluster",
      names: { kind: "NodePool", plural: "nodepools" },
      versions: [{ name: "v1", served: true, storage: true, schema }],
    },
  });
  await eventually("NodePools to be served", () => client.create(NodePool, nodePool()));
  await eventually("the default namespace", () => client.create(ServiceAccount, { metadata: { name: "default" } }));
  await client.create(Deployment, workload("Deployment", "web", { replicas: 2 }));
  await client.create(PodDisruptionBudget, {
    metadata: { name: "db" },
    spec: { maxUnavailable: 0, selector: { matchLabels: { app: "db" } } },
  });
  for (const [name, app] of [
    ["n1", "web"],
    ["n2", "db"],
  ]) {
    await client.create(Node, node(name, managed));
    // The API server taints a new node until a controller has seen it ready.
    await client.patch(Node, { name }, { spec: { taints: null } });
    const pod = runningPod(
      `${app}-7f9-x`,
      name,
      { uid: undefined, labels: { app }, ...ownedBy("ReplicaSet", `${app}-7f9`) },
      podSpec("4"),
    );
    await client.create(Pod, pod);
    await client.patch(Pod, pod.metadata, { status: pod.status }, { subresource: "status" });
  }
});
afterAll(() => cluster?.stop());

it("plans a cluster with credentials that can only list, where most of our kinds are not served", async () => {
  const { plan, assumedPool, warnings } = await forecastAs(await listerOf("auditor", ["*"]));
  expect({ assumedPool, warnings }).toEqual({ assumedPool: undefined, warnings: [] });
  expect([...plan.launch, ...plan.keep].flatMap(({ pods }) => pods).sort()).toEqual([
    "default/db-7f9-x",
    "default/web-0",
    "default/web-7f9-x",
  ]);
  expect(plan.hourlyCost.before).toBe(0.768);
  expect(plan.keep.find(({ name }) => name === "n2")?.causes).toMatchObject([
    { object: "PodDisruptionBudget/default/db" },
  ]);
});

it("names the kinds that it may not list", async () => {
  const { warnings } = await forecastAs(await listerOf("intern", ["pods", "nodes"]));
  expect(warnings).toEqual([
    expect.stringMatching(/^these credentials may not list .*nodepools.*poddisruptionbudgets/),
    expect.stringMatching(/^NodePool\/default is not in the input/),
  ]);
});

it("makes no plan without the nodes", async () => {
  await expect(forecastAs(await listerOf("tenant", ["pods"]))).rejects.toThrow(
    /^a plan needs permission to list nodes and the pods of all namespaces: nodes is forbidden/,
  );
});

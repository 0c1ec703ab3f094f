import { execFile } from "node:child_process";
import { afterAll, beforeAll, describe, test } from "vitest";
import { NodeClaim } from "../kinds/node-claim.ts";
import { nodeLabels } from "../kinds/node-labels.ts";
import { NodePool } from "../kinds/node-pool.ts";
import { Event, Node, PersistentVolume, PersistentVolumeClaim, Pod } from "../kube/generated/core.ts";
import { census } from "../nodes/census.fixture.ts";
import { startNodesCluster } from "../nodes/operator.fixture.ts";
import { isUnschedulable } from "../nodes/pods.ts";
import { eventually as eventuallyWithin } from "../testing/eventually.ts";

let cluster: Awaited<ReturnType<typeof startNodesCluster>>;
beforeAll(async () => {
  cluster = await startNodesCluster();
});
afterAll(() => cluster.stop());

const eventually = (what, check) => eventuallyWithin(what, check, { timeoutMs: 180_000 });

function amarre(args: string): Promise<{ code: number; stdout: string; stderr: string }> {
  const command = ["dist/cli/amarre.js", "pool", ...args.split(" "), "--kubeconfig", cluster.kubeconfig];
  return new Promise((resolve) =>
    execFile(process.execPath, command, { timeout: 400_000 }, (error, stdout, stderr) =>
      resolve({ code: error ? error.code : 0, stdout, stderr }),
    ),
  );
}

async function pool(args: string) {
  const { code, stdout, stderr } = await amarre(`${args} -o json`);
  if (code !== 0) throw new Error(stderr);
  return stdout && JSON.parse(stdout);
}

const refusal = async (args) => ((result) => result.code === 1 && result.stderr)(await amarre(args));
const nodesOf = (name) => cluster.client.list(Node, { labelSelector: `${nodeLabels.nodePool}=${name}` });
const podNamed = (name) => cluster.client.get(Pod, { name });
const startPod = (name, nodeSelector, more = {}, limits = { cpu: "100m" }) =>
  cluster.client.create(Pod, {
    metadata: { name },
    spec: { containers: [{ name: "main", image: "app", resources: { limits } }], nodeSelector, ...more },
  });
const placed = (name) =>
  eventually(`${name} to run`, async () => {
    const { spec, status } = await podNamed(name);
    return status.phase === "Running" && spec.nodeName;
  });
const turnedAway = (name) =>
  eventually(`${name} to be unschedulable`, async () => {
    const pod = await podNamed(name);
    return isUnschedulable(pod) && pod.status.conditions[0].message;
  });
const gone = (name) => eventually(`${name} to go`, async () => !(await podNamed(name)));

describe.concurrent("amarre pool", { timeout: 480_000 }, () => {
  test("a GPU pool with a NoSchedule taint takes only the pods that tolerate it, and does not grow", async ({
    expect,
  }) => {
    const { nodes } = await pool(
      "add -g group --cluster-name demo --name gpunp --node-count 1 --node-vm-size Standard_NC6s_v3 --node-taints sku=gpu:NoSchedule",
    );
    const tolerations = [{ key: "sku", operator: "Equal", value: "gpu", effect: "NoSchedule" }];
    await startPod("trainer", {}, { tolerations }, { "nvidia.com/gpu": 1 });
    await startPod("intruder", { agentpool: "gpunp" });
    expect(await placed("trainer")).toBe(nodes[0].node);
    expect(await turnedAway("intruder")).toMatch(/untolerated taint/);

    await startPod("second", { agentpool: "gpunp" }, { tolerations }, { "nvidia.com/gpu": 1 });
    await eventually("the reason why it waits", async () => {
      const events = await cluster.client.list(Event, {
        fieldSelector: "involvedObject.name=second,reason=NoNodeFits",
      });
      return events.length > 0;
    });
    expect(await nodesOf("gpunp")).toHaveLength(1);
    await cluster.client.request({
      method: "PATCH",
      path: cluster.client.pathOf(NodePool, { name: "gpunp" }, "scale"),
      contentType: "application/merge-patch+json",
      body: { spec: { replicas: 2 } },
    });
    expect(await placed("second")).not.toBe(nodes[0].node);
    expect((await podNamed("intruder")).spec.nodeName).toBeUndefined();
    await cluster.client.delete(Pod, { name: "intruder" });
  });

  test("PreferNoSchedule is avoided while there is other room", async ({ expect }) => {
    const [shy, plain] = await Promise.all([
      pool("add shy -c 1 --labels test=prefer --node-taints shy=true:PreferNoSchedule"),
      pool("add plain -c 1 --labels test=prefer"),
    ]);
    const places = [];
    for (const name of ["first", "next", "overflow"]) {
      await startPod(name, { test: "prefer" }, {}, { cpu: "800m" });
      places.push(await placed(name));
    }
    expect(places).toEqual([plain, plain, shy].map(({ nodes }) => nodes[0].node));
  });

  test("NoExecute keeps pods off and evicts them after their tolerationSeconds; NoSchedule evicts none", async ({
    expect,
  }) => {
    const [{ node: name }] = (await pool("add strict -c 1 --node-taints strict=true:NoExecute")).nodes;
    const on = { agentpool: "strict" };
    const tolerating = (...more) => ({ tolerations: [{ key: "strict", operator: "Exists" }, ...more] });
    const repair = { key: "repair", operator: "Exists", effect: "NoExecute" };
    await Promise.all([
      startPod("outsider", on),
      startPod("brief", on, {
        tolerations: [{ key: "strict", operator: "Exists", effect: "NoExecute", tolerationSeconds: 1 }],
      }),
      startPod("evicted", on, tolerating()),
      startPod("stays", on, tolerating(repair)),
    ]);
    expect(await turnedAway("outsider")).toMatch(/untolerated taint/);
    await cluster.client.delete(Pod, { name: "outsider" });
    await Promise.all([placed("evicted"), placed("stays"), gone("brief")]);

    const { spec } = await cluster.client.get(Node, { name });
    const byHand = [
      { key: "closed", effect: "NoSchedule" },
      { key: "repair", effect: "NoExecute" },
    ];
    await cluster.client.patch(Node, { name }, { spec: { taints: [...spec.taints, ...byHand] } });
    await gone("evicted");
    expect((await podNamed("stays")).metadata.deletionTimestamp).toBeUndefined();
    expect((await pool("show strict")).nodes).toMatchObject([{ node: name, state: "Ready" }]);
  });

  test("a pool spreads over zones, scales, and gives up a local volume only by force", async ({ expect }) => {
    const { client } = cluster;
    const { nodes } = await pool("add data -c 3 -s m5.large");
    expect(nodes.map(({ zone }) => zone).sort()).toEqual(["us-east-1a", "us-east-1b", "us-east-1c"]);
    const holder = nodes[2].node;
    const matchExpressions = [{ key: nodeLabels.hostname, operator: "In", values: [holder] }];
    const disk = { accessModes: ["ReadWriteOnce"], storageClassName: "" };
    await client.create(PersistentVolume, {
      metadata: { name: "disk" },
      spec: {
        ...disk,
        capacity: { storage: "1Gi" },
        local: { path: "/data" },
        nodeAffinity: { required: { nodeSelectorTerms: [{ matchExpressions }] } },
      },
    });
    await client.create(PersistentVolumeClaim, {
      metadata: { name: "rows" },
      spec: { ...disk, volumeName: "disk", resources: { requests: { storage: "1Gi" } } },
    });
    await startPod("keeper", {}, { volumes: [{ name: "data", persistentVolumeClaim: { claimName: "rows" } }] });
    await placed("keeper");

    expect((await pool("scale data -c 1")).nodes).toMatchObject([{ node: holder }]);
    expect(await refusal("scale data -c 0")).toMatch(/PersistentVolume\/disk keeps the data/);
    expect(await refusal("delete data")).toMatch(/only copy of PersistentVolumeClaim default\/rows.*--force/);
    expect((await amarre("delete data --force --dry-run")).stderr).toMatch(/Would discard/);
    expect((await client.get(NodeClaim, { name: nodes[2].name })).metadata.deletionTimestamp).toBeUndefined();
    await pool("delete data --force");
    expect(await nodesOf("data")).toEqual([]);
    await eventually("the volume to go", async () => !(await client.get(PersistentVolume, { name: "disk" })));
  });

  test("an update replaces every node, and the pool is never short", async ({ expect }) => {
    const before = await pool("add rolled -c 2 --max-surge 1");
    const counted = await census(cluster.client, NodeClaim, `${nodeLabels.nodePool}=rolled`);
    const after = await pool("update rolled --labels tier=new");
    expect(await counted()).toEqual({ fewest: 2, most: 3 });
    expect((await nodesOf("rolled")).map(({ metadata }) => metadata.labels.tier)).toEqual(["new", "new"]);
    const zones = ({ nodes }) => nodes.map(({ zone }) => zone).sort();
    expect(zones(after)).toEqual(zones(before));
  });

  test("an autoscaled pool stays between its counts", async ({ expect }) => {
    expect((await pool("add auto -e --min-count 1 --max-count 2 --priority spot")).nodes).toHaveLength(1);
    const tolerations = [{ key: "kubernetes.azure.com/scalesetpriority", value: "spot", effect: "NoSchedule" }];
    const big = (name) => startPod(name, { agentpool: "auto" }, { tolerations }, { cpu: "1500m" });
    await Promise.all(["big-1", "big-2"].map((name) => big(name).then(() => placed(name))));
    await big("big-3");
    await eventually("the limit to be named", async () =>
      (await cluster.client.list(Event, { fieldSelector: "involvedObject.name=big-3,reason=NoNodeFits" })).at(0),
    );
    const both = (await nodesOf("auto")).map(({ metadata }) => metadata.name);
    expect(both).toHaveLength(2);
    for (const name of ["big-3", "big-2", "big-1"]) await cluster.client.delete(Pod, { name });
    await eventually("one node to go", async () => (await nodesOf("auto")).length === 1);
    const { nodes, count, enableAutoScaling } = await pool("update auto --disable-cluster-autoscaler");
    expect([count, enableAutoScaling]).toEqual([1, false]);
    expect(both).toContain(nodes[0].node);
  });

  test("the last System pool stays, and mistakes get one line", async ({ expect }) => {
    await pool("add core -c 1 --mode System --no-wait");
    expect(await refusal("delete core")).toMatch(/last System pool/);
    expect(await refusal("update core --mode User")).toMatch(/last System pool/);
    expect(await refusal("upgrade core -k 1.99")).toMatch(/ahead of the control plane/);
    expect(await refusal("show cire")).toBe("error: there is no pool cire; did you mean core?\n");
    await pool("add heart -c 1 --mode system --no-wait");
    await pool("delete core");
    expect((await amarre("list")).stdout).toMatch(/heart +System +Standard_D2s_v5 +Regular +\d\/1 +fixed/);
  });
});

import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, describe, test, vi } from "vitest";
import { NodeClaim } from "../../kinds/node-claim.ts";
import { doNotDisruptAnnotation, nodeLabels } from "../../kinds/node-labels.ts";
import { moveAnnotations, surplusTaint } from "../../kinds/node-move.ts";
import { Deployment, ReplicaSet } from "../../kube/generated/apps.ts";
import { Node, Pod } from "../../kube/generated/core.ts";
import { Handover } from "../../sdk/index.ts";
import { conditionOf, eventually, ofType } from "../observations.fixture.ts";
import { namesOf, startScenarios } from "./scenarios.fixture.ts";

vi.setConfig({ maxConcurrency: 32, testTimeout: 600_000 });
let cluster: Awaited<ReturnType<typeof startScenarios>>;
beforeAll(async () => {
  cluster = await startScenarios();
});
afterAll(() => cluster.stop());

const typeOf = ({ metadata }) => metadata.labels[nodeLabels.instanceType];
const isNew = ({ metadata }) => metadata.labels.edition === "new";
const budgetOf = (nodes, more = {}) => ({ disruption: { budgets: [{ nodes }], ...more } });
const neverConsolidated = { disruption: { consolidateAfter: "Never" } };

/** As many nodes as pods, each filled up by a pod that is then deleted. */
async function partFilled(pool, name, count, cpu, fillerCpu) {
  await pool.edit({ metadata: { annotations: { [moveAnnotations.paused]: "true" } } });
  // Fillers first: two of the others in a batch of their own would share a node, which no filler could join.
  await pool.deploy(count, { cpu: fillerCpu }, {}, `${name}-filler`);
  await pool.running(count, `${name}-filler`);
  await pool.deploy(count, { cpu });
  await pool.running(count);
  const nodes = await pool.atRest(count);
  await cluster.client.delete(Deployment, { name: `${name}-filler` });
  await pool.edit({ metadata: { annotations: { [moveAnnotations.paused]: null } } });
  return nodes;
}

describe.concurrent("disruption", () => {
  test("four part-filled nodes become two, one at a time under the default budget", async ({ expect }) => {
    const pool = await cluster.pool("four");
    const before = await partFilled(pool, "four", 4, "800m", "1000m");
    expect(namesOf(before)).toEqual(expect.arrayContaining(namesOf(await pool.atRest(2))));
    await pool.running(4);
    expect(pool.mostMovingAtOnce()).toBe(1);
    expect(pool.everLaunched()).toBe(4);
  });

  test("the scheduler puts no evicted pod on a node that is next to go", async ({ expect }) => {
    const pool = await cluster.pool("thin");
    await partFilled(pool, "thin", 4, "400m", "1400m");
    await pool.atRest(1);
    await pool.running(4);
    const [made] = await cluster.client.list(ReplicaSet, { labelSelector: "app=thin" });
    expect(await cluster.eventsOn(made.metadata.name, "SuccessfulCreate")).toHaveLength(4 + 3);
  });

  test("a node that an earlier operator left as surplus is opened again", async ({ expect }) => {
    const pool = await cluster.pool("stale", neverConsolidated);
    await pool.deploy(1, { cpu: "1" });
    await pool.running(1);
    const [{ metadata }] = await pool.atRest(1);
    await cluster.client.patch(Node, { name: metadata.name }, { spec: { taints: [surplusTaint] } });
    expect(namesOf(await pool.atRest(1))).toEqual([metadata.name]);
  });

  test("two underused nodes become one smaller one, which is Ready before either is drained", async ({ expect }) => {
    const pool = await cluster.pool("two", { template: ofType("m5.xlarge", "m5.large"), ...budgetOf("2") });
    const before = await partFilled(pool, "two", 2, "700m", "3000m");
    expect(before.map(typeOf)).toEqual(["m5.xlarge", "m5.xlarge"]);
    const [node] = await pool.atRest(1, (each) => typeOf(each) === "m5.large");
    await pool.running(2);
    expect(pool.everLaunched()).toBe(3);
    const isServing = (claim) => !claim.metadata.deletionTimestamp && conditionOf(claim, "Ready")?.status === "True";
    const draining = pool.states().filter((claims) => claims.some(({ metadata }) => metadata.deletionTimestamp));
    expect(draining.length).toBeGreaterThan(0);
    expect(draining.filter((claims) => !claims.some(isServing))).toEqual([]);
    expect(await cluster.heldBy(node.metadata.name, "NoSaving")).toContain("no other place");
  });

  test("K 1962: two nodes that only pay off together merge, and leave in turn under a budget of one", async ({
    expect,
  }) => {
    const pool = await cluster.pool("merge", { template: ofType("c5.large"), ...budgetOf("1") });
    await pool.deploy(2, { cpu: "100m", memory: "2500Mi" });
    await pool.running(2);
    await pool.edit({ spec: { template: { spec: ofType("c5.large", "m5.large") } } });
    await pool.atRest(1, (node) => typeOf(node) === "m5.large");
    await pool.running(2);
    expect([pool.mostMovingAtOnce(), pool.everLaunched()]).toEqual([1, 3]);
  });

  test("drift replaces every node, the first alone and then as many as the budget allows", async ({ expect }) => {
    const pool = await cluster.pool("roll", budgetOf("2"));
    await pool.deploy(4, { cpu: "1500m" });
    await pool.running(4);
    await pool.atRest(4);
    await pool.drift();
    await pool.atRest(4, isNew);
    await pool.running(4);
    expect([pool.mostMovingAtOnce(), pool.everLaunched()]).toEqual([2, 8]);
  });

  test("K 1750: nodes that expire together go one at a time under a budget of one", async ({ expect }) => {
    const pool = await cluster.pool("aged", {
      template: { ...ofType("m5.large"), expireAfter: "1s" },
      ...budgetOf("1"),
    });
    await cluster.amarre("pause", "aged");
    await pool.deploy(3, { cpu: "1500m" });
    const old = (await pool.running(3)).map(({ spec }) => spec.nodeName);
    await cluster.heldBy(old[0], "Paused");
    expect(await cluster.amarre("explain", `node/${old[0]}`)).toMatch(
      /older than expireAfter: 1s[\s\S]*paused for NodePool.aged/,
    );
    expect(await cluster.amarre("resume", "aged")).toContain("resumed for NodePool/aged");
    await eventually(
      "the old nodes to go",
      async () => !namesOf(await pool.claims()).some((name) => old.includes(name)),
    );
    await cluster.amarre("pause", "aged");
    await pool.atRest(3);
    expect(pool.mostMovingAtOnce()).toBe(1);
  });

  test("a GPU pool with a taint takes only the pods that tolerate it", async ({ expect }) => {
    const taints = [{ key: "sku", value: "gpu", effect: "NoSchedule" }];
    const pool = await cluster.pool("gpu", { template: { ...ofType("g5.xlarge"), taints } });
    await pool.deploy(1, { cpu: "1", "nvidia.com/gpu": "1" }, { tolerations: taints });
    await pool.deploy(1, { cpu: "100m" }, {}, "gpu-stray");
    await pool.running(1);
    const [stray] = await eventually(
      "the other pod",
      async () => (await pool.pods("gpu-stray")).length > 0 && pool.pods("gpu-stray"),
    );
    await cluster.eventOn(stray.metadata.name, "NoNodeFits");
    expect((await pool.pods("gpu-stray"))[0].spec.nodeName).toBeUndefined();
    expect(pool.everLaunched()).toBe(1);
  });

  test("a PreferNoSchedule pool is the last resort, though it is cheaper", async ({ expect }) => {
    const [labels, taints] = [{ tier: "soft" }, [{ key: "soft", effect: "PreferNoSchedule" }]];
    const plain = await cluster.pool("plain", { labels, template: ofType("m5.xlarge"), ...neverConsolidated });
    const soft = await cluster.pool("soft", { labels, template: { ...ofType("m5.large"), taints } });
    await plain.deploy(1, { cpu: "1" }, { nodeSelector: labels });
    expect((await plain.running(1))[0].spec.nodeName).toMatch(/^plain-/);
    await soft.deploy(1, { cpu: "1" });
    expect((await soft.running(1))[0].spec.nodeName).toMatch(/^soft-/);
  });

  test("a NoExecute taint evicts the pods that do not tolerate it, and they get another node", async ({ expect }) => {
    const taint = { key: "harsh", effect: "NoExecute" };
    const pool = await cluster.pool("harsh", neverConsolidated);
    await pool.deploy(1, { cpu: "500m" }, { tolerations: [{ ...taint, operator: "Exists" }] }, "hardy");
    const [hardy] = await pool.running(1, "hardy");
    const name = hardy.spec.nodeName;
    await pool.atRest(1);
    await pool.deploy(1, { cpu: "500m" });
    expect((await pool.running(1))[0].spec.nodeName).toBe(name);
    await cluster.client.patch(Node, { name }, { spec: { taints: [taint] } });
    await eventually("the pod to move", async () => (await pool.running(1))[0].spec.nodeName !== name);
    expect(namesOf(await pool.running(1, "hardy"))).toEqual([hardy.metadata.name]);
  });

  test("a fixed pool is rolled with a surge node, and never has fewer than its replicas", async ({ expect }) => {
    const pool = await cluster.pool("fixed", { replicas: 2, ...budgetOf("1") });
    await eventually(
      "two Ready nodes",
      async () => (await pool.claims()).filter((claim) => conditionOf(claim, "Ready")?.status === "True").length === 2,
    );
    const from = pool.states().length;
    await pool.drift();
    await pool.atRest(2, isNew);
    const standing = pool
      .states()
      .slice(from)
      .map((claims) => claims.filter(({ metadata }) => !metadata.deletionTimestamp).length);
    expect([Math.min(...standing), Math.max(...standing), pool.everLaunched()]).toEqual([2, 3, 4]);
  });

  test("a fixed pool's surge node that is in use outlasts a pause, and serves the next try", async ({ expect }) => {
    const pool = await cluster.pool("surged", { replicas: 1 });
    await pool.atRest(1);
    const old = await pool.withStore();
    const pause = (value) => pool.edit({ metadata: { annotations: { [moveAnnotations.paused]: value } } });
    cluster.script.surged = (_, copy) => copy && { working: "still copying" };
    await pool.drift();
    await pool.running(2);
    const surge = namesOf(await pool.nodes()).find((name) => name !== old);
    await pool.deploy(1, { cpu: "10m" }, { nodeName: surge }, "surged-guest");
    await pool.running(1, "surged-guest");
    await pause("true");
    await cluster.heldBy(old, "Paused");
    await eventually("the responder to clean up", async () => (await pool.handovers()).length === 0);
    cluster.script.surged = undefined;
    await pause(null);
    expect(namesOf(await pool.atRest(1, isNew))).toEqual([surge]);
    expect(pool.everLaunched()).toBe(2);
  });

  test("a move is called off when its budget closes while the replacement starts", async ({ expect }) => {
    const pool = await cluster.pool("frozen", neverConsolidated);
    await pool.deploy(1, { cpu: "1" });
    const [old] = namesOf(await pool.atRest(1));
    await pool.edit({ spec: { template: { spec: { startupTaints: [{ key: "slow", effect: "NoSchedule" }] } } } });
    const starting = await eventually("a replacement that waits for its taint to go", async () =>
      (await pool.nodes()).find(({ metadata: { name, labels } }) => name !== old && labels[nodeLabels.registered]),
    );
    await pool.edit({ spec: budgetOf("0") });
    await cluster.client.patch(Node, { name: starting.metadata.name }, { spec: { taints: [] } });
    expect(await cluster.eventOn(old, "DisruptionCancelled")).toContain("budgets closed");
    expect(namesOf(await pool.atRest(1))).toEqual([old]);
  });

  test("nodes that never get Ready stop the roll at the first, and nothing is left behind", async ({ expect }) => {
    const annotations = { [moveAnnotations.replacementTimeout]: "3s" };
    const pool = await cluster.pool("broken", { annotations, ...budgetOf("100%") });
    await pool.deploy(3, { cpu: "1500m" });
    const pods = await pool.running(3);
    const before = namesOf(await pool.atRest(3));
    await pool.edit({ spec: { template: { spec: { startupTaints: [{ key: "never", effect: "NoSchedule" }] } } } });
    const stopped = await eventually("the roll to stop", async () =>
      (await pool.claims())
        .map((claim) => conditionOf(claim, "Disrupting"))
        .find((told) => told?.reason === "RollStopped"),
    );
    expect(stopped.message).toContain("was not Ready within 3 s");
    expect(namesOf(await pool.atRest(3))).toEqual(before);
    expect(namesOf(await pool.running(3))).toEqual(namesOf(pods));
    expect(pool.mostMovingAtOnce()).toBe(1);
  });

  test("a taint applied by hand is not drift, and outlasts a move that a pause calls off", async ({ expect }) => {
    const pool = await cluster.pool("hand", neverConsolidated);
    await pool.deploy(1, { cpu: "1" });
    const name = (await pool.running(1))[0].spec.nodeName;
    await pool.atRest(1);
    const taint = { key: "by-hand", effect: "PreferNoSchedule" };
    await cluster.client.patch(Node, { name }, { spec: { taints: [taint] } });
    await cluster.heldBy(name, "ConsolidationPolicy");
    expect(conditionOf(await cluster.client.get(NodeClaim, { name }), "Drifted")).toBeUndefined();

    await pool.edit({ spec: { template: { spec: { startupTaints: [{ key: "slow", effect: "NoSchedule" }] } } } });
    await eventually("our taint", async () => (await cluster.client.get(Node, { name })).spec.taints.length === 2);
    await pool.edit({ metadata: { annotations: { [moveAnnotations.paused]: "true" } } });
    expect(await cluster.heldBy(name, "Paused")).toContain("amarre resume");
    expect((await pool.atRest(1))[0].spec.taints).toEqual([taint]);
  });

  test("K 3185: a do-not-disrupt pod that binds after its node was judged empty calls the removal off", async ({
    expect,
  }) => {
    const pool = await cluster.pool("late");
    await pool.deploy(1, { cpu: "1" });
    const name = (await pool.running(1))[0].spec.nodeName;
    cluster.onceMoving(name, () =>
      cluster.client.create(Pod, {
        metadata: { name: "late", annotations: { [doNotDisruptAnnotation]: "true" } },
        spec: { nodeName: name, containers: [{ name: "main", image: "app:1" }] },
      }),
    );
    await cluster.client.delete(Deployment, { name: "late" });
    expect(await cluster.eventOn(name, "DisruptionCancelled")).toContain("Pod/default/late");
    expect(namesOf(await pool.atRest(1))).toEqual([name]);
  });

  test("K 1018: a local volume with no responder keeps its node through consolidation, drift and expiry", async ({
    expect,
  }) => {
    const template = { ...ofType("m5.xlarge", "m5.large"), expireAfter: "1s", terminationGracePeriod: "1s" };
    const pool = await cluster.pool("pinned", { template, annotations: { [moveAnnotations.paused]: "true" } });
    await pool.deploy(1, { cpu: "3" });
    const name = (await pool.running(1))[0].spec.nodeName;
    await cluster.localVolume("data-pinned-0", name);
    await cluster.statefulSet("pinned");
    await cluster.client.delete(Deployment, { name: "pinned" });
    await pool.edit({ metadata: { annotations: { [moveAnnotations.paused]: null } } });
    expect(await cluster.heldBy(name, "LocalVolume")).toContain("PersistentVolume/data-pinned-0");
    await pool.drift();
    await eventually("an Event for the drift", async () =>
      (await cluster.eventsOn(name, "DisruptionBlocked")).some((told) => /drifted.*data-pinned-0/.test(told)),
    );
    expect((await cluster.eventsOn(name, "DisruptionBlocked")).join()).toMatch(/expireAfter: 1s, but PersistentVolume/);
    expect(await cluster.amarre("explain", `node/${name}`)).toMatch(
      /stays[\s\S]*LocalVolume: PersistentVolume\/data-pinned-0/,
    );
    expect([pool.mostMovingAtOnce(), pool.everLaunched()]).toEqual([0, 1]);
  });

  test("a Handover moves a local volume onto the room that was held for it", async ({ expect }) => {
    const pool = await cluster.pool("store", neverConsolidated);
    const old = await pool.withStore();
    const asked = [];
    cluster.script.store = ({ spec }) => void asked.push(spec);
    await pool.drift();
    await pool.atRest(1, isNew);
    expect(asked[0]).toMatchObject({ pod: { name: "store-1" }, nodeName: old, reason: "Drifted" });
    expect(namesOf(await pool.running(1))).toEqual(["store-2"]);
    expect(pool.everLaunched()).toBe(2);
  });

  const halfway = (answer) => (handover, copy) => (copy?.status.phase === "Running" ? answer(handover) : undefined);
  const stalls = () => ({ working: "still copying" });
  test.for([
    ["refused", "HandoverRefused", halfway(() => ({ refused: "a replica lags", retryAfter: "1h" }))],
    [
      "deleted",
      "HandoverDeleted",
      halfway(({ metadata }) => void cluster.client.delete(Handover, metadata) || stalls()),
    ],
    ["overlong", "HandoverTimedOut", halfway(stalls), { [moveAnnotations.handoverTimeout]: "4s" }],
  ])(
    "a Handover that is %s halfway leaves the old node as it was",
    async ([name, reason, script, annotations], { expect }) => {
      const pool = await cluster.pool(name, { annotations, ...neverConsolidated });
      const old = await pool.withStore();
      cluster.script[name] = script;
      await pool.drift();
      await cluster.heldBy(old, reason);
      expect(namesOf(await pool.atRest(1))).toEqual([old]);
      expect(namesOf(await pool.running(1))).toEqual([`${name}-1`]);
    },
  );

  test("a copy that comes after its move was called off has no node bought for it", async ({ expect }) => {
    const pool = await cluster.pool("tardy", neverConsolidated);
    const old = await pool.withStore();
    cluster.script.tardy = () => ({ refused: "a replica lags", retryAfter: "1h" });
    let copying: Promise<unknown> | undefined;
    async function copyLate() {
      await cluster.heldBy(old, "HandoverRefused");
      await sleep(3000);
      await cluster.storePod("tardy", "tardy-2");
      await pool.running(2);
    }
    cluster.lags.tardy = () => (copying ??= copyLate());
    await pool.drift();
    await eventually("the responder to clean up", () => copying?.then(() => true));
    expect(pool.everLaunched()).toBe(2);
    expect(namesOf(await pool.atRest(1))).toEqual([old]);
  });

  test("a deleted NodeClaim gets its Handover whatever the budget, and asks again after a refusal", async ({
    expect,
  }) => {
    const pool = await cluster.pool("forced", budgetOf("0"));
    const name = await pool.withStore();
    const asked = new Map();
    cluster.script.forced = ({ metadata, spec }) =>
      asked.set(metadata.name, spec.reason).size === 1 ? { refused: "not yet", retryAfter: "1s" } : undefined;
    await cluster.client.delete(NodeClaim, { name });
    await pool.atRest(1, ({ metadata }) => metadata.name !== name);
    expect([...asked.values()]).toEqual(["Deleted", "Deleted"]);
    expect(namesOf(await pool.running(1))).toEqual(["forced-2"]);
  });
});

test("amarre pause stops the whole cluster's disruption while nodes are still launched, and resume restarts it", async ({
  expect,
}) => {
  await expect(cluster.amarre("pause", "gpus")).rejects.toThrow("there is no NodePool gpus");
  expect(await cluster.amarre("pause")).toContain("paused for the cluster");
  const pool = await cluster.pool("braked");
  await pool.deploy(1, { cpu: "1" });
  const name = (await pool.running(1))[0].spec.nodeName;
  await pool.drift();
  expect(await cluster.eventOn(name, "DisruptionBlocked")).toContain("paused for the cluster");
  expect(await cluster.amarre("resume", "braked")).toContain("the whole cluster is still paused");
  expect(await cluster.amarre("resume")).toContain("resumed for the cluster");
  await cluster.eventOn(name, "DisruptionStarted");
});

test("the metrics tell what happened, under Karpenter's names", async ({ expect }) => {
  const pool = await cluster.pool("counted", {
    template: { ...ofType("m5.large") },
    limits: { cpu: 8 },
    ...budgetOf("0"),
  });
  await pool.deploy(1, { cpu: "1500m" });
  await pool.running(1);
  const lines = [
    'karpenter_nodeclaims_created_total{nodepool="counted",reason="provisioned"} 1',
    'karpenter_nodepools_usage{nodepool="counted",resource_type="cpu"} 2',
    'karpenter_nodepools_limit{nodepool="counted",resource_type="cpu"} 8',
    'karpenter_nodepools_cost_total{nodepool="counted"} 0.096',
    'karpenter_nodepools_allowed_disruptions{nodepool="counted",reason="Drifted"} 0',
  ];
  await eventually("the metrics", async () => {
    const text = await cluster.metrics();
    expect(text.split("\n")).toEqual(expect.arrayContaining(lines));
    expect(text).toMatch(/karpenter_nodes_total_pod_requests\{nodepool="counted".*resource_type="cpu"\} 1.5\n/);
    return true;
  });
});

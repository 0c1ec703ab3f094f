import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, it } from "vitest";
import { clusterPhases } from "../../src/kinds/cluster-names.ts";
import { nodeLabels } from "../../src/kinds/node-labels.ts";
import { Node, Pod, ResourceQuota } from "../../src/kube/generated/core.ts";
import { moveAnnotations } from "../../src/postgres/handover/annotations.ts";
import { handoverAnnotations } from "../../src/sdk/index.ts";
import { eventually } from "../../src/testing/eventually.ts";
import {
  asSuperuser,
  base,
  bed,
  postmasterOf,
  primary,
  receiverOf,
  recovers,
  start,
  underWrites,
  writesGoOn,
} from "./postgres.fixture.ts";
import {
  addNodes,
  amongNodes,
  drain,
  events,
  evict,
  handOver,
  instances,
  local,
  network,
  nodeOf,
} from "./postgres-nodes.fixture.ts";

const spot = { [nodeLabels.capacityType]: "spot" };
const annotationsOf = async (name: string) => (await bed.client.get(Pod, base.at(name)))?.metadata.annotations ?? {};
const consistsOf = (names: string) =>
  eventually(names, async () => expect(await instances()).toBe(names) ?? true, { timeoutMs: 120_000 });
const switchovers = async () => (await base.record()).timeline - 1;

function handovers() {
  it("copies a lone instance to another node, and completes only when its claim has gone", async () => {
    await addNodes(2);
    await start({ instances: 1, storage: local });
    expect(await annotationsOf("base-1")).toMatchObject({ [handoverAnnotations.responder]: "postgres" });
    const handover = await handOver("base-1");
    await handover.is("Completed");
    expect(await instances()).toBe("base-2");
    expect(await nodeOf("base-2")).not.toBe(handover.node);
    await recovers();
    const told = [/^MoveStarted: base-1 is to leave/, /base-2 takes over from base-1/, /^DeletedVolume/];
    expect(await events()).toEqual(expect.arrayContaining(told.map((step) => expect.stringMatching(step))));
  });

  it("moves three instances on local volumes in turn, with one switchover", async () => {
    await addNodes(3);
    await start({ instances: 3, storage: local });
    const asked = await Promise.all(["base-1", "base-2", "base-3"].map((name) => handOver(name)));
    for (const { is } of asked) await is("Accepted");
    const fresh = await addNodes(3);
    for (const { is } of asked) await is("Completed");
    expect(await instances()).toBe("base-4,base-5,base-6");
    expect((await Promise.all(["base-4", "base-5", "base-6"].map(nodeOf))).sort()).toEqual(fresh.sort());
    await recovers();
    expect(await switchovers()).toBe(1);
  });

  it("switches over to a replica off spot, and takes a network disk along", async () => {
    await addNodes(3);
    await start({ instances: 3, storage: network });
    await bed.client.patch(Node, { name: await nodeOf("base-3") }, { metadata: { labels: spot } });
    await addNodes(1);
    const handover = await handOver("base-1");
    await handover.is("Completed");
    expect(await nodeOf("base-1")).not.toBe(handover.node);
    await recovers();
    expect([await primary(), await instances()]).toEqual(["base-2", "base-1,base-2,base-3"]);
  });

  it("switches over first when there is a deadline, and drops the old instance before it", async () => {
    await addNodes(2);
    await start({ instances: 2, storage: local });
    await (await handOver("base-1", 25_000)).is("Completed");
    expect(await primary()).toBe("base-2");
    await addNodes(1);
    await recovers();
    expect(await instances()).toBe("base-2,base-3");
  });

  it("gives up a replica when there is no room, and replaces it once there is", async () => {
    await addNodes(3);
    await start({ instances: 3, storage: local });
    await (await handOver("base-2")).is("Completed");
    await writesGoOn(50);
    const [fresh] = await addNodes(1);
    await recovers();
    expect([await instances(), await nodeOf("base-4")]).toEqual(["base-1,base-3,base-4", fresh]);
  });

  it("refuses when a lone instance has nowhere to go, or no quota, and leaves nothing behind", async () => {
    await addNodes(1);
    await start({ instances: 1, storage: local });
    const postmaster = postmasterOf("base-1");
    expect(await (await handOver("base-1")).is("Refused")).toMatch(/no room to replace base-1.*no node takes base-2/);
    await consistsOf("base-1");
    await addNodes(1);
    await bed.client.create(ResourceQuota, { metadata: base.key, spec: { hard: { pods: "1" } } });
    await eventually("the quota", async () => (await bed.client.get(ResourceQuota, base.key))?.status?.used?.pods);
    expect(await (await handOver("base-1")).is("Refused")).toMatch(/exceeded quota/);
    expect(await instances()).toBe("base-1");
    await recovers();
    expect(postmasterOf("base-1")).toBe(postmaster);
  });

  it("withdraws its offer and refuses while it is degraded", async () => {
    await addNodes(3);
    await start({ instances: 2, storage: local });
    const offers = async () => (await annotationsOf("base-1"))[handoverAnnotations.responder] === "postgres";
    await asSuperuser("base-2", "SELECT pg_wal_replay_pause()");
    await eventually("the offer to go", async () => !(await offers()));
    expect(await (await handOver("base-1")).is("Refused")).toMatch(/degraded: base-2/);
    await asSuperuser("base-2", "SELECT pg_wal_replay_resume()");
    await eventually("the offer to be back", offers);
    await recovers();
  });

  it("keeps a lone instance on a local volume off spot, unless no other node comes", async () => {
    const [onSpot] = await addNodes(1, spot);
    await start({ instances: 1, storage: local });
    expect(await nodeOf("base-1")).toBe(onSpot);
    expect((await events()).join()).toMatch(/OnSpot: no other node came for base-1/);
    await addNodes(1, spot);
    await base.change({ instances: 2 });
    await base.healthy();
    await base.promote("base-2");
    const [onDemand] = await addNodes(1);
    await base.change({ instances: 1 });
    await consistsOf("base-3");
    expect(await nodeOf("base-3")).toBe(onDemand);
    await recovers();
  });
}

function interruptions() {
  /** What can be seen after each write of the operator's or an agent's that takes a lone instance's move further. */
  const steps: Record<string, () => Promise<unknown>> = {
    "a second claim": async () => /base-2/.test(await instances()),
    "a second pod": () => bed.client.get(Pod, base.at("base-2")),
    "a voter": async () => (await base.record()).quorum.acks > 0,
    "a switchover": () => base.record().then(({ successor, epoch }) => successor ?? epoch > 1),
    "a new primary": async () => (await primary()) === "base-2",
    "a leaver": () =>
      base
        .record()
        .then(({ members }) => Object.values(members)[0]?.state !== "active" || Object.keys(members).length === 1),
  };

  it("ends a move though the operator dies at each step", async () => {
    await addNodes(2);
    await start({ instances: 1, storage: local });
    const handover = await handOver("base-1");
    for (const [step, reached] of Object.entries(steps)) {
      await eventually(step, reached);
      await bed.stopOperator();
      await writesGoOn();
      await bed.startOperator();
    }
    await handover.is("Completed");
    expect(await instances()).toBe("base-2");
    await recovers();
  });

  it.each(Object.keys(steps))("settles on one instance when cancelled after %s", async (step) => {
    await addNodes(2);
    await start({ instances: 1, storage: local });
    const handover = await handOver("base-1");
    await eventually(step, steps[step] ?? expect.fail);
    await bed.stopOperator();
    await handover.cancel();
    await bed.startOperator();
    await eventually("one instance", async () => /^base-\d$/.test(await instances()));
    await recovers();
    const { successor, operatorsChoice, members } = await base.record();
    expect([successor, operatorsChoice, Object.keys(members).length]).toEqual([undefined, undefined, 1]);
    expect((await base.status())?.moves).toBeUndefined();
  });
}

function drains() {
  it("C 2570: lets kubectl drain the node of a one-instance Cluster", async () => {
    await addNodes(2);
    await start({ instances: 1, storage: local });
    await drain(await nodeOf("base-1"));
    await consistsOf("base-2");
    await recovers();
  });

  it("lets kubectl drain evict a former primary with a network disk, and only once", async () => {
    await addNodes(3);
    await start({ instances: 2, storage: network });
    const node = await nodeOf("base-1");
    await drain(node);
    await recovers();
    expect(await nodeOf("base-1")).not.toBe(node);
    expect([await instances(), await switchovers()]).toEqual(["base-1,base-2", 1]);
    expect((await events()).join()).not.toMatch(/DeletedPod/);
  });

  it("C 7799: does not switch over for a cordon or a dry run, but moves for an autoscaler's taint", async () => {
    await addNodes(3);
    await start({ instances: 2, storage: local });
    const name = await nodeOf("base-1");
    const cordon = { key: "node.kubernetes.io/unschedulable", effect: "NoSchedule" } as const;
    await bed.client.patch(Node, { name }, { spec: { unschedulable: true, taints: [cordon] } });
    await evict("base-1", { dryRun: true });
    // This takes the operator several looks at the Cluster.
    await base.change({ postgresql: { parameters: { work_mem: "5MB" } } });
    await eventually("the change", async () => (await base.sql("base-1", "SHOW work_mem"))[0] === "5MB");
    expect((await base.healthy()).moves).toBeUndefined();
    expect([await instances(), await switchovers()]).toEqual(["base-1,base-2", 0]);

    const taints = [{ key: "ToBeDeletedByClusterAutoscaler", effect: "NoSchedule" } as const];
    await bed.client.patch(Node, { name }, { spec: { taints } });
    await consistsOf("base-2,base-3");
    await recovers();
  });

  it("lets a move lapse when the eviction is not tried again, and leaves evictions to the budget while it is down", async () => {
    await addNodes(1);
    await start({ instances: 1, storage: local });
    await expect(evict("base-1")).rejects.toMatchObject({ code: 429, message: expect.stringMatching(/hands over/) });
    await consistsOf("base-1,base-2");
    const annotations = { [moveAnnotations.evictionAttempted]: new Date(Date.now() - 118_000).toISOString() };
    await bed.client.patch(Pod, base.at("base-1"), { metadata: { annotations } });
    await consistsOf("base-1");
    await recovers();
    await bed.stopOperator();
    await expect(evict("base-1", { dryRun: true }).finally(() => bed.startOperator())).rejects.toThrow(
      /disruption budget/,
    );
  });

  it("C 10103: refuses to evict replicas during a switchover, with the operator or without", async () => {
    await addNodes(3);
    await start({ instances: 3, storage: network });
    await asSuperuser("base-2", "SELECT pg_wal_replay_pause()");
    await base.reaches(clusterPhases.waiting, /replay is paused/);
    const switchover = base.promote("base-2");
    await base.reaches(clusterPhases.switchover);
    for (const name of ["base-2", "base-3", "base-2", "base-3"]) {
      await expect(evict(name)).rejects.toMatchObject({ code: 429 });
    }
    await bed.stopOperator();
    await expect(evict("base-3")).rejects.toThrow(/disruption budget/);
    await asSuperuser("base-2", "SELECT pg_wal_replay_resume()");
    await switchover.finally(() => bed.startOperator());
    await recovers();
  });

  it("C 11293: keeps every row when the primary's node is drained and the intended target stalls", async () => {
    await addNodes(4);
    await start({ instances: 3, storage: network });
    const [node, receiver] = [await nodeOf("base-1"), receiverOf("base-3")];
    process.kill(receiver, "SIGSTOP");
    const drained = drain(node);
    // How long the standby stalls is the fault itself.
    await sleep(8000);
    process.kill(receiver, "SIGCONT");
    await drained;
    await recovers();
    expect(await primary()).not.toBe("base-1");
    expect(await nodeOf("base-1")).not.toBe(node);
  });

  it("C 5233: rebuilds a replica elsewhere when its node stays down, and lets go of its claim", async () => {
    await addNodes(2);
    await start({ instances: 2, storage: local });
    const name = await nodeOf("base-2");
    await addNodes(1);
    base.kubelet.powerOff(base.at("base-2"));
    const lost = { type: "Ready", status: "Unknown", lastTransitionTime: new Date(Date.now() - 295_000).toISOString() };
    await bed.client.patch(Node, { name }, { status: { conditions: [lost] } }, { subresource: "status" });
    await bed.client.patch(Pod, base.at("base-2"), { status: { conditions: [lost] } }, { subresource: "status" });
    await consistsOf("base-1,base-3");
    await recovers();
  });

  it("C 5233: rebuilds a replica elsewhere when its node and its local volume are gone for good", async () => {
    await addNodes(2);
    await start({ instances: 2, storage: local });
    const name = await nodeOf("base-2");
    const [fresh] = await addNodes(1);
    base.kubelet.powerOff(base.at("base-2"));
    await bed.client.delete(Node, { name });
    await consistsOf("base-1,base-3");
    await recovers();
    expect(await nodeOf("base-3")).toBe(fresh);
  });
}

underWrites(
  () => {
    amongNodes();
    describe("a Handover", handovers);
    describe("an interrupted Handover", interruptions);
    describe("a drain", drains);
  },
  { versions: ["18.6"], scheduled: true, patientClients: true },
);

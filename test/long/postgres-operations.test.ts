import { existsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, it } from "vitest";
import { clusterPhases, hibernationCondition } from "../../src/kinds/cluster-names.ts";
import { operationAnnotations } from "../../src/kinds/cluster-operations.ts";
import { PersistentVolumeClaim, Pod } from "../../src/kube/generated/core.ts";
import { postgresRepository } from "../../src/lab/images/names.ts";
import { fence, hibernate, restartCluster, restartInstance } from "../../src/postgres/operations.ts";
import { timing } from "../../src/postgres/protocol/timing.ts";
import { eventually } from "../../src/testing/eventually.ts";
import {
  asSuperuser,
  base,
  bed,
  dataOf,
  postmasterOf,
  primary,
  recovers,
  start,
  underWrites,
  writesGoOn,
} from "./postgres.fixture.ts";

const waiting = { timeoutMs: 180_000, tell: () => undefined };
const runs = (name: string) => existsSync(`${dataOf(name)}/postmaster.pid`);
const uidOf = async (name: string) => (await bed.client.get(Pod, base.at(name)))?.metadata.uid;
const switchovers = async () => (await base.record()).timeline - 1;
const shows = (setting: string, value: RegExp, names: readonly string[]) =>
  eventually(
    `${setting} to be ${value}`,
    async () => {
      for (const name of names) expect((await base.sql(name, `SHOW ${setting}`))[0]).toMatch(value);
      return base.healthy();
    },
    { timeoutMs: 180_000 },
  );

function updates() {
  it("takes a new minor version on the replicas first, and then with one switchover", async () => {
    await start({ instances: 3, imageName: `${postgresRepository}:18.4` });
    await base.change({ imageName: `${postgresRepository}:18.6`, primaryUpdateStrategy: "supervised" });
    await base.reaches(clusterPhases.awaitingUser, /amarre pg promote base base-2/);
    const versions = ["base-1", "base-2", "base-3"].map((name) => base.sql(name, "SHOW server_version"));
    expect((await Promise.all(versions)).flat()).toEqual(["18.4", "18.6", "18.6"]);
    expect(await switchovers()).toBe(0);
    await base.change({ primaryUpdateStrategy: "unsupervised" });
    await shows("server_version", /^18\.6/, ["base-1", "base-2", "base-3"]);
    await recovers();
    expect(await switchovers()).toBe(1);
  });

  it("halts a roll at a replica whose new pod cannot start, and ends it when the spec is mended", async () => {
    await start({ instances: 3 });
    const untouched = [await uidOf("base-1"), await uidOf("base-3")];
    // With this, every program prints the loader's help and exits.
    await base.change({ env: [{ name: "LD_DEBUG", value: "help" }] });
    await base.reaches(clusterPhases.waiting, /base-2.*the update of base-1, base-3 waits for it/);
    await writesGoOn(200);
    await base.change({ env: null });
    await recovers();
    expect([await uidOf("base-1"), await uidOf("base-3")]).toEqual(untouched);
  });

  it("waits with a supervised restart until a person restarts the primary, in place", async () => {
    await start({ instances: 2, primaryUpdateStrategy: "supervised" });
    await base.change({ postgresql: { parameters: { max_connections: "150" } } });
    await base.reaches(clusterPhases.awaitingUser, /amarre pg restart base base-1/);
    await restartInstance(bed.client, base.key, "1", waiting);
    await shows("max_connections", /150/, ["base-1", "base-2"]);
    await recovers();
    expect(await switchovers()).toBe(0);
  });

  it("switches over once for settings that need a restart when the method says so, be a limit raised or lowered", async () => {
    await start({ instances: 2, primaryUpdateMethod: "switchover" });
    for (const [index, limit] of ["150", "60"].entries()) {
      await base.change({ postgresql: { parameters: { max_connections: limit } } });
      await shows("max_connections", new RegExp(`^${limit}$`), ["base-1", "base-2"]);
      expect(await switchovers()).toBe(index + 1);
    }
    await recovers();
  });

  it("C 11110: serves on while a restart waits for the only replica, whose replay is paused", async () => {
    await start({ instances: 2 });
    const postmaster = postmasterOf("base-1");
    await asSuperuser("base-2", "SELECT pg_wal_replay_pause()");
    await base.reaches(clusterPhases.waiting, /replay is paused/);
    await expect(restartCluster(bed.client, base.key, { ...waiting, timeoutMs: 5000 })).rejects.toThrow(
      /replay is paused/,
    );
    await writesGoOn(50);
    expect(postmasterOf("base-1")).toBe(postmaster);
    await asSuperuser("base-2", "SELECT pg_wal_replay_resume()");
    await eventually("the switchover", async () => (await primary()) === "base-2", waiting);
    await recovers();
  });
}

function suspensions() {
  it("fences a replica, and a primary without a failover, also across a new pod", async () => {
    await start({ instances: 3 });
    await fence(bed.client, base.key, true, ["3"], waiting);
    expect(runs("base-3")).toBe(false);
    await writesGoOn();
    await fence(bed.client, base.key, true, ["base-1"], waiting);
    await base.reaches(clusterPhases.waiting, /the primary is fenced/);
    await bed.client.delete(Pod, base.at("base-1"));
    // Long enough for a failover to have begun.
    await sleep(2 * timing.suspectMs);
    await fence(bed.client, base.key, true, ["1"], waiting);
    expect(runs("base-1")).toBe(false);
    expect(await base.sql("base-2", "SELECT pg_is_in_recovery()")).toEqual([true]);
    await fence(bed.client, base.key, false, ["*"], waiting);
    await recovers();
    expect(await base.record()).toMatchObject({ epoch: 1 });
  });

  it("hibernates without a switchover, keeps its volumes, and wakes with every row", async () => {
    await start({ instances: 2 });
    await hibernate(bed.client, base.key, true, waiting);
    expect(await bed.client.list(Pod, base.key)).toEqual([]);
    expect(await bed.client.list(PersistentVolumeClaim, base.key)).toHaveLength(2);
    expect(await base.record()).toMatchObject({ epoch: 1 });
    await expect(restartCluster(bed.client, base.key, waiting)).rejects.toThrow("amarre pg hibernate off base");
    await hibernate(bed.client, base.key, false, waiting);
    await recovers();
    expect((await base.status())?.conditions?.map(({ type }) => type)).not.toContain(hibernationCondition);
  });

  it("changes nothing while it is paused, though its agents still fail over", async () => {
    await start({ instances: 2 });
    await expect(base.annotate({ [operationAnnotations.reconciliationLoop]: "off" })).rejects.toThrow(
      /enabled or disabled/,
    );
    await base.annotate({ [operationAnnotations.reconciliationLoop]: "disabled" });
    await base.change({ instances: 3 });
    await base.reaches(clusterPhases.waiting, /paused/);
    await bed.client.delete(Pod, base.at("base-1"));
    await eventually("a new primary", async () => (await base.status())?.currentPrimary === "base-2");
    await eventually("the pod to go", async () => !(await uidOf("base-1")));
    await writesGoOn(100);
    expect(await bed.client.list(Pod, base.key)).toHaveLength(1);
    await base.annotate({ [operationAnnotations.reconciliationLoop]: null });
    await recovers();
    expect((await base.status())?.instances).toBe(3);
  });

  it("takes a new Amarre's agent with one switchover", async () => {
    await start({ instances: 2 });
    await bed.stopOperator();
    await bed.startOperator("amarre:next");
    const images = async () =>
      (await bed.client.list(Pod, base.key)).map(({ spec }) => spec?.initContainers?.[0]?.image);
    await eventually("new pods", async () => (await images()).join() === "amarre:next,amarre:next", waiting);
    await recovers();
    expect(await switchovers()).toBe(1);
  });
}

underWrites(
  () => {
    updates();
    suspensions();
  },
  { versions: ["18.6"], patientClients: true },
);

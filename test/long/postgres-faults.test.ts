import { existsSync } from "node:fs";
import { rm } from "node:fs/promises";
import { expect, it } from "vitest";
import { clusterPhases } from "../../src/kinds/cluster-names.ts";
import { ConfigMap, PersistentVolumeClaim } from "../../src/kube/generated/core.ts";
import { eventually } from "../../src/testing/eventually.ts";

import {
  asSuperuser,
  base,
  bed,
  dataOf,
  ledger,
  logOf,
  pid,
  postmasterOf,
  primary,
  receiverOf,
  recovers,
  start,
  takeover,
  underWrites,
  writesGoOn,
} from "./postgres.fixture.ts";

underWrites(() => {
  it.each([2, 3])(
    "survives the loss of the primary's machine while the operator is down, with %i instances",
    async (instances) => {
      await start({ instances });
      await bed.stopOperator();
      try {
        base.kubelet.powerOff(base.at("base-1"));
        const successor = await takeover("base-1");
        await writesGoOn();
        await eventually("the Service to move", async () => (await base.podsIn("primary")).join() === successor);
      } finally {
        await bed.startOperator();
      }
      base.kubelet.powerOn(base.at("base-1"));
      await recovers();
    },
  );

  it("goes on without its only standby, and says that a failover would wait", async () => {
    await start({ instances: 2 });
    base.kubelet.powerOff(base.at("base-2"));
    await eventually("the status to say so", async () =>
      (await base.status())?.conditions?.some(
        ({ type, reason }) => type === "FailoverReady" && reason === "NoStandbyInStep",
      ),
    );
    await writesGoOn();
    expect(await base.podsIn("replica")).toEqual([]);
    expect((await base.status())?.phase).not.toBe(clusterPhases.healthy);
    base.kubelet.powerOn(base.at("base-2"));
    await recovers();
  });

  it("fails over when PostgreSQL is killed", async () => {
    await start({ instances: 2 });
    // One backend outlives it, as a busy one would.
    const [backend] = (await (await base.connect("base-1")).query("SELECT pg_backend_pid() AS pid")).rows;
    process.kill(backend.pid, "SIGSTOP");
    process.kill(postmasterOf("base-1"), "SIGKILL");
    await eventually("a new timeline", async () => (await base.record()).timeline === 2);
    await recovers();
  });

  it("lets a primary whose agent hangs acknowledge nothing once its standby has sealed, and rewinds it", async () => {
    await start({ instances: 2 });
    const open = await base.connect("base-1", { query_timeout: 2000 });
    process.kill(pid("base-1"), "SIGSTOP");
    await takeover("base-1");
    await expect(open.query("INSERT INTO ledger VALUES (-1)")).rejects.toThrow(/timeout/);
    process.kill(pid("base-1"), "SIGCONT");
    await recovers();
    expect(logOf("base-1")).toMatch(/it rewinds/);
    expect(logOf("base-1")).not.toMatch(/it clones/);
    expect(await base.sql("base-1", "SELECT id FROM ledger WHERE id < 0")).toEqual([]);
  });

  it("clones again after a rewind that fails", async () => {
    await start({ instances: 2 });
    process.kill(pid("base-1"), "SIGSTOP");
    await takeover("base-1");
    await asSuperuser(
      "base-1",
      "SET synchronous_commit = local; CREATE TABLE stray AS SELECT generate_series(1, 100000)",
    );
    await asSuperuser(
      "base-2",
      "REVOKE EXECUTE ON FUNCTION pg_ls_dir(text, boolean, boolean) FROM streaming_replica",
      "postgres",
    );
    process.kill(pid("base-1"), "SIGCONT");
    await recovers();
    expect(logOf("base-1")).toMatch(/it clones base-2, since a rewind did not finish/);
  });

  it("C 1688: does not promote a standby that may lack commits, and says why", async () => {
    await start({ instances: 3 });
    const receiver = receiverOf("base-3");
    process.kill(receiver, "SIGSTOP");
    await writesGoOn();
    for (const name of ["base-1", "base-2"]) base.kubelet.powerOff(base.at(name));
    process.kill(receiver, "SIGKILL");
    await base.reaches(clusterPhases.waiting, /base-3.*cannot be promoted/);
    expect(await primary()).toBe("base-1");
    base.kubelet.powerOn(base.at("base-2"));
    await takeover("base-1");
    base.kubelet.powerOn(base.at("base-1"));
    await recovers();
  });

  it("serves on without the API server while its standby answers, and stops itself when both are gone", async () => {
    await start({ instances: 2 });
    const [postmaster, since] = [postmasterOf("base-1"), Date.now()];
    // It would lose its election and exit.
    await bed.stopOperator();
    await bed.plane.stopApiServer();
    try {
      await eventually(
        "writes past the fencing deadline",
        () => (ledger.acknowledged.at(-1)?.at ?? 0) > since + 13_000,
      );
      expect(postmasterOf("base-1")).toBe(postmaster);
      base.kubelet.signal(base.at("base-2"), "SIGSTOP");
      await eventually("PostgreSQL to stop", () => !existsSync(`/proc/${postmaster}`));
      expect(logOf("base-1")).toMatch(/neither the API server nor its standbys answer/);
    } finally {
      await bed.plane.startApiServer();
      await bed.startOperator();
    }
    await writesGoOn();
    base.kubelet.signal(base.at("base-2"), "SIGCONT");
    await recovers();
  });

  it("blocks commits rather than go on alone when durability is required", async () => {
    await start({ instances: 2, postgresql: { synchronous: { method: "any", number: 1 } } });
    base.kubelet.powerOff(base.at("base-2"));
    await eventually("the standby to be dropped", async () => (await base.record()).enabled.voters.length === 0);
    await expect(base.sql("base-1", "INSERT INTO ledger VALUES (-1)", { query_timeout: 1500 })).rejects.toThrow(
      /timeout/,
    );
    base.kubelet.powerOn(base.at("base-2"));
    await recovers();
  });

  it("clones a standby again once the primary has let go of its WAL", async () => {
    await start({ instances: 2, postgresql: { parameters: { max_slot_wal_keep_size: "16MB", wal_keep_size: "0" } } });
    base.kubelet.powerOff(base.at("base-2"));
    await eventually("the standby to be dropped", async () => (await base.record()).quorum.acks === 0);
    for (let round = 0; round < 4; round++) await asSuperuser("base-1", "SELECT pg_switch_wal(); CHECKPOINT");
    base.kubelet.powerOn(base.at("base-2"));
    await recovers();
    expect(logOf("base-2")).toMatch(/no longer holds the WAL/);
  });

  it("keeps the other standby's data when the primary dies amid a large record", async () => {
    await start({ instances: 3 });
    // The WAL writer flushes whole pages, so this ends the standbys' WAL within a record until it is finished.
    const flood = "SELECT pg_logical_emit_message(false, 'x', repeat('x', 60000000)) FROM generate_series(1, 50)";
    const ended = asSuperuser("base-1", flood).catch(() => undefined);
    const amidRecord = "SELECT pg_last_wal_receive_lsn() - pg_last_wal_replay_lsn() > 1000000";
    await eventually("a record to be on its way", async () => (await asSuperuser("base-3", amidRecord)) === "t");
    base.kubelet.powerOff(base.at("base-1"));
    await ended;
    const other = (await takeover("base-1")) === "base-2" ? "base-3" : "base-2";
    await eventually("the other to vote", async () => (await base.record()).quorum.acks === 1);
    expect(logOf(other)).not.toMatch(/it rewinds/);
    base.kubelet.powerOn(base.at("base-1"));
    await recovers();
  });

  it("moves a lone instance off a claim that is being deleted", async () => {
    await start({ instances: 1 });
    await bed.client.delete(PersistentVolumeClaim, base.at("base-1"));
    await eventually("a new instance", async () => (await base.status())?.instanceNames?.join() === "base-2");
    await recovers();
  });

  it("stops when its record is deleted while a standby is away, and restores it when the standby answers", async () => {
    await start({ instances: 2 });
    const postmaster = postmasterOf("base-1");
    base.kubelet.signal(base.at("base-2"), "SIGSTOP");
    await bed.client.delete(ConfigMap, base.at("base-authority"));
    await eventually("PostgreSQL to stop", () => !existsSync(`/proc/${postmaster}`));
    base.kubelet.signal(base.at("base-2"), "SIGCONT");
    await recovers();
  });

  it("is brought back by force when its record and every agent's memory of it are gone", async () => {
    await start({ instances: 2 });
    for (const name of ["base-1", "base-2"]) base.kubelet.powerOff(base.at(name));
    await bed.client.delete(ConfigMap, base.at("base-authority"));
    for (const name of ["base-1", "base-2"]) base.kubelet.powerOn(base.at(name));
    await base.reaches(clusterPhases.unrecoverable, /promote --force/);
    await base.promote("base-1", { force: true });
    await recovers();
  });

  it("never runs initdb where the data of its only instance has gone", async () => {
    await start({ instances: 1 });
    base.kubelet.powerOff(base.at("base-1"));
    await rm(dataOf("base-1"), { recursive: true, maxRetries: 5 });
    base.kubelet.powerOn(base.at("base-1"));
    await base.reaches(clusterPhases.waiting, /has lost the data/);
    expect(existsSync(dataOf("base-1"))).toBe(false);
  });
});

import { X509Certificate } from "node:crypto";
import { existsSync, readdirSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import type { TLSSocket } from "node:tls";
import { expect, it } from "vitest";
import { clusterPhases } from "../../src/kinds/cluster-names.ts";
import { ConfigMap, PersistentVolumeClaim, Pod, Secret } from "../../src/kube/generated/core.ts";
import { authorityData } from "../../src/postgres/authority-object.ts";
import { revised } from "../../src/postgres/protocol/authority.ts";
import { eventually } from "../../src/testing/eventually.ts";

import {
  asSuperuser,
  base,
  bed,
  ledger,
  logOf,
  pid,
  postmasterOf,
  receiverOf,
  recovers,
  start,
  takeover,
  underWrites,
  writesGoOn,
} from "./postgres.fixture.ts";

underWrites(() => {
  it("does not stop itself when a first standby appears after a long time alone", async () => {
    await start({ instances: 1 });
    const [postmaster, since] = [postmasterOf("base-1"), Date.now()];
    await eventually("writes past the fencing deadline", () => (ledger.acknowledged.at(-1)?.at ?? 0) > since + 11_000);
    await base.change({ instances: 2 });
    await recovers();
    expect(postmasterOf("base-1")).toBe(postmaster);
  });

  it("switches over, there and back, without rewinding", async () => {
    await start({ instances: 3 });
    for (const name of ["base-3", "base-1"]) {
      await base.promote(name);
      await eventually(`${name} to take over`, async () => (await base.status())?.currentPrimary === name);
      await base.healthy();
    }
    await recovers();
    expect(logOf("base-1")).not.toMatch(/it clones|it rewinds/);
  });

  it("hands over only when its heir holds the shutdown checkpoint, however slow that is", async () => {
    await start({ instances: 2 });
    await ledger.stop();
    const [postmaster, receiver] = [postmasterOf("base-1"), receiverOf("base-2")];
    process.kill(receiver, "SIGSTOP");
    await asSuperuser("base-1", "SET synchronous_commit = off; INSERT INTO ledger SELECT generate_series(-10000, -1)");
    await bed.client.delete(Pod, base.at("base-1"));
    await eventually("the shutdown", () => /its pod is stopping.*fast shutdown request/s.test(logOf("base-1")));
    // How long the standby stalls is the fault itself.
    await sleep(1000);
    expect(existsSync(`/proc/${postmaster}`)).toBe(true);
    process.kill(receiver, "SIGCONT");
    await eventually("a new timeline", async () => (await base.record()).timeline === 2);
    const { currentPrimary = "" } = await base.healthy();
    expect(await base.sql(currentPrimary, "SELECT count(*)::int FROM ledger WHERE id < 0")).toEqual([10_000]);
  });

  it("skips the timelines that were allotted to others, and its standbys follow and rewind across the gap", async () => {
    await start({ instances: 3 });
    const record = await base.record();
    const data = authorityData(revised(record, { lastTimeline: 3 }));
    await bed.client.patch(ConfigMap, base.at("base-authority"), { data });
    process.kill(pid("base-1"), "SIGSTOP");
    await takeover("base-1");
    await asSuperuser("base-1", "SET synchronous_commit = local; CREATE TABLE stray ()");
    process.kill(pid("base-1"), "SIGCONT");
    await base.healthy();
    await base.promote("base-1");
    await recovers();
    expect(await asSuperuser("base-1", "SELECT left(pg_walfile_name(pg_current_wal_lsn()), 8)")).toBe("00000005");
    for (const name of ["base-1", "base-2", "base-3"])
      expect(logOf(name)).not.toMatch(/it clones .*, since (?!it has no data)/);
  });

  it("renews its certificates without a restart", async () => {
    await start({ instances: 2 });
    const postmaster = postmasterOf("base-1");
    for (const name of ["base-server", "base-replication"]) await bed.client.delete(Secret, base.at(name));
    const { fingerprint } = new X509Certificate((await base.secret("base-server"))["tls.crt"] ?? "");
    await eventually("the new certificate to be served", async () => {
      const client = await base.connect("base-1");
      const served = (client.connection.stream as TLSSocket).getPeerCertificate().fingerprint;
      await client.end();
      return served === fingerprint;
    });
    await recovers();
    expect(postmasterOf("base-1")).toBe(postmaster);
  });

  it("promotes a standby that lacks commits only by force, and keeps the old primary's WAL", async () => {
    await start({ instances: 2 });
    await ledger.stop();
    base.kubelet.powerOff(base.at("base-2"));
    await base.sql("base-1", "INSERT INTO ledger VALUES (-1)");
    base.kubelet.powerOff(base.at("base-1"));
    base.kubelet.powerOn(base.at("base-2"));
    await base.reaches(clusterPhases.waiting, /may lack acknowledged commits/);
    await expect(base.promote("base-2", { timeoutMs: 1000 })).rejects.toThrow(/called off/);

    const told: string[] = [];
    await base.promote("base-2", { force: true, tell: (message) => told.push(message) });
    expect(told.join()).toMatch(/may be lost/);
    base.kubelet.powerOn(base.at("base-1"));
    await base.healthy();
    expect(await base.sql("base-1", "SELECT id FROM ledger WHERE id < 0")).toEqual([]);
    const [, folder = ""] = /is kept in (\S+);/.exec(logOf("base-1")) ?? [];
    expect(readdirSync(folder)).not.toEqual([]);
  });

  it("holds a switchover back while the target's replay is paused", async () => {
    await start({ instances: 2 });
    await asSuperuser("base-2", "SELECT pg_wal_replay_pause()");
    await base.reaches(clusterPhases.waiting, /replay is paused/);
    await writesGoOn(50);
    await expect(base.promote("base-2", { timeoutMs: 3000 })).rejects.toThrow(/called off.*waits for base-2/);
    await expect(base.promote("base-2", { signal: AbortSignal.timeout(500) })).rejects.toThrow(/called off/);
    expect((await base.record()).successor).toBeUndefined();
    await writesGoOn();
    await asSuperuser("base-2", "SELECT pg_wal_replay_resume()");
    await base.promote("2");
    await recovers();
  });

  it("replaces a standby whose claim is deleted", async () => {
    await start({ instances: 2 });
    await bed.client.delete(PersistentVolumeClaim, base.at("base-2"));
    await eventually("a new standby", async () => (await base.status())?.instanceNames?.join() === "base-1,base-3");
    await recovers();
  });

  it("raises and lowers a parameter that needs restarts, standby first", async () => {
    await start({ instances: 2 });
    for (const limit of ["150", "60"]) {
      await base.change({ postgresql: { parameters: { max_connections: limit } } });
      await eventually(`max_connections ${limit}`, async () => {
        for (const name of ["base-1", "base-2"]) expect(await base.sql(name, "SHOW max_connections")).toEqual([limit]);
        return base.healthy();
      });
    }
    expect((await base.record()).epoch).toBe(1);
    await recovers();
  });

  it("halts a change that keeps a standby from starting before it reaches the primary", async () => {
    await start({ instances: 2 });
    const postmaster = postmasterOf("base-1");
    await base.change({ postgresql: { parameters: { shared_preload_libraries: "no_such_library" } } });
    await base.reaches(clusterPhases.configuring, /base-2 refuses its settings.*no_such_library/);
    await base.change({ postgresql: null });
    await recovers();
    expect(postmasterOf("base-1")).toBe(postmaster);
  });

  it("replaces its pods standbys first, with one switchover", async () => {
    await start({ instances: 3 });
    await base.change({ resources: { requests: { cpu: "10m" } } });
    await takeover("base-1");
    await recovers();
    expect((await base.record()).timeline).toBe(2);
  });
});

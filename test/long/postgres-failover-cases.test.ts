/** Failures that other operators' users have reported. C is cloudnative-pg/cloudnative-pg. */
import { existsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, it } from "vitest";
import { clusterPhases } from "../../src/kinds/cluster-names.ts";
import { Database } from "../../src/kinds/database.ts";
import { Pod } from "../../src/kube/generated/core.ts";
import { Role } from "../../src/kube/generated/rbac.ts";
import { childrenOf } from "../../src/postgres/process-kubelet.fixture.ts";
import { counted, nameOf } from "../../src/postgres/protocol/authority.ts";
import { eventually } from "../../src/testing/eventually.ts";
import {
  asSuperuser,
  base,
  bed,
  dataOf,
  ledger,
  logOf,
  pid,
  receiverOf,
  recovers,
  start,
  takeover,
  underWrites,
  writesGoOn,
} from "./postgres.fixture.ts";

const writeUnacknowledged = (name: string) =>
  asSuperuser(name, "SET synchronous_commit = local; INSERT INTO ledger VALUES (-1)");
const strayRows = (name: string) => asSuperuser(name, "SELECT count(*) FROM ledger WHERE id < 0");

async function commitsWaitFor(names: string[]): Promise<void> {
  await eventually(`commits to wait for ${names}`, async () => {
    const record = await base.record();
    return (
      counted(record.quorum)
        .map((id) => nameOf(record, id))
        .join() === names.join()
    );
  });
}

underWrites(() => {
  it("C 10845: no sealed standby takes the WAL of an old primary that -rw still points at", async () => {
    await start({ instances: 3 });
    await bed.stopOperator();
    try {
      // Now the agents cannot move the Service either.
      const { rules = [] } = (await bed.client.get(Role, base.key)) ?? {};
      await bed.client.patch(Role, base.key, { rules: rules.filter(({ resources }) => !resources?.includes("pods")) });
      process.kill(pid("base-1"), "SIGSTOP");
      await takeover("base-1");
      await writeUnacknowledged("base-1");
      await writesGoOn(100);
      expect(await base.podsIn("primary")).toEqual(["base-1"]);
      expect(await asSuperuser("base-1", "SELECT count(*) FROM pg_stat_replication")).toBe("0");
      expect([await strayRows("base-2"), await strayRows("base-3")]).toEqual(["0", "0"]);
    } finally {
      process.kill(pid("base-1"), "SIGCONT");
      await bed.startOperator();
    }
    await recovers();
  });

  it("C 4990: a replica that is ahead of the new timeline's fork is rewound or cloned again", async () => {
    const synchronous = { method: "first", number: 1, maxStandbyNamesFromCluster: 1 } as const;
    await start({ instances: 3, postgresql: { synchronous } });
    await commitsWaitFor(["base-2"]);
    expect(await asSuperuser("base-1", "SHOW synchronous_standby_names")).toMatch(/^FIRST 1 \("amarre_2_\w+"\)$/);
    process.kill(pid("base-1"), "SIGSTOP");
    base.kubelet.powerOff(base.at("base-2"));
    await writeUnacknowledged("base-1");
    await eventually("base-3 to get ahead", async () => (await strayRows("base-3")) === "1");
    for (const name of ["base-1", "base-3"]) base.kubelet.powerOff(base.at(name));
    base.kubelet.powerOn(base.at("base-2"));
    expect(await takeover("base-1")).toBe("base-2");
    for (const name of ["base-1", "base-3"]) base.kubelet.powerOn(base.at(name));
    await recovers();
    expect(logOf("base-3")).toMatch(/it rewinds to follow base-2, since it holds WAL that the primary lacks/);
    expect(await strayRows("base-3")).toBe("0");
  });

  it("C 10419: a Cluster is not healthy while a replica accepts connections but does not stream", async () => {
    await start({ instances: 2 });
    const receiver = receiverOf("base-2");
    process.kill(receiver, "SIGSTOP");
    await eventually("the replica to leave -ro", async () => (await base.podsIn("replica")).length === 0);
    await eventually("the status to say so", async () => (await base.status())?.phase !== clusterPhases.healthy);
    await writesGoOn(200);
    expect(await base.sql("base-2", "SELECT pg_is_in_recovery()")).toEqual([true]);
    expect((await base.status())?.phase).not.toBe(clusterPhases.healthy);
    process.kill(receiver, "SIGCONT");
    await recovers();
  });

  it("Patroni 3652: a directory whose source died during pg_rewind never starts, and is cloned again", async () => {
    await start({ instances: 2 });
    process.kill(pid("base-1"), "SIGSTOP");
    await takeover("base-1");
    await writeUnacknowledged("base-1");
    await writesGoOn();
    await asSuperuser("base-2", "CREATE TABLE bulk AS SELECT repeat('x', 1000) FROM generate_series(1, 60000)");
    const copied = `${dataOf("base-1")}/${await asSuperuser("base-2", "SELECT pg_relation_filepath('bulk')")}`;
    process.kill(pid("base-1"), "SIGCONT");
    // The copy lasts less than a second, so this looks more often than `eventually` would.
    while (!existsSync(copied)) await sleep(1);
    base.kubelet.powerOff(base.at("base-2"));
    await eventually("the agent to wait", () => logOf("base-1").includes("pg_rewind failed"));
    expect(childrenOf(pid("base-1"))).toEqual([]);
    base.kubelet.powerOn(base.at("base-2"));
    await recovers();
    expect(logOf("base-1").match(/pg_rewind failed.*?it (clones|starts)/s)?.[1]).toBe("clones");
  });

  it("fails over to the other zone when the primary's whole zone is lost", async () => {
    const synchronous = {
      method: "any",
      number: 1,
      dataDurability: "preferred",
      podFailureDomainKeys: ["zone"],
    } as const;
    await start({ instances: 3, postgresql: { synchronous } });
    for (const [name, zone] of Object.entries({ "base-1": "a", "base-2": "a", "base-3": "b" }))
      await bed.client.patch(Pod, base.at(name), { metadata: { labels: { zone } } });
    await commitsWaitFor(["base-3"]);
    expect(await base.podsIn("replica")).toEqual(["base-2", "base-3"]);
    for (const name of ["base-1", "base-2"]) base.kubelet.powerOff(base.at(name));
    expect(await takeover("base-1")).toBe("base-3");
    await writesGoOn();
    for (const name of ["base-1", "base-2"]) base.kubelet.powerOn(base.at(name));
    await recovers();
  });

  it.each([
    ["a lock", "LOCK stock IN ACCESS SHARE MODE", "TRUNCATE stock", "relation"],
    ["a snapshot", "TABLE stock", "DELETE FROM stock", "RecoveryConflictSnapshot"],
    [
      "a cursor",
      "DECLARE c CURSOR FOR TABLE stock; FETCH c",
      "BEGIN; INSERT INTO stock VALUES (2); ABORT",
      "BufferPin",
    ],
  ])("fails over to a replica on which %s blocks replay, and spares an idle session", async (_, hold, write, wait) => {
    await start({ instances: 2, postgresql: { parameters: { max_standby_streaming_delay: "-1" } } });
    await base.sql("base-1", "CREATE TABLE stock AS SELECT 1 AS n");
    await eventually("the table on the replica", () => base.sql("base-2", "TABLE stock"));
    const [reader, idle] = [await base.connect("base-2"), await base.connect("base-2")];
    await reader.query(`BEGIN ISOLATION LEVEL REPEATABLE READ; ${hold}`);
    await base.sql("base-1", write);
    const waitOfReplay = "SELECT wait_event FROM pg_stat_activity WHERE backend_type = 'startup'";
    await eventually("replay to be blocked", async () => {
      await base.sql("base-1", "VACUUM (TRUNCATE false) stock");
      return (await asSuperuser("base-2", waitOfReplay)) === wait;
    });
    await writesGoOn();
    base.kubelet.powerOff(base.at("base-1"));
    expect(await takeover("base-1")).toBe("base-2");
    await expect(reader.query("SELECT 1")).rejects.toThrow();
    expect((await idle.query("SELECT pg_is_in_recovery() AS standby")).rows).toEqual([{ standby: false }]);
    await idle.end();
    base.kubelet.powerOn(base.at("base-1"));
    await recovers();
  });

  it("overrides a transaction_timeout that the owner has set for a database", async ({ skip }) => {
    await start({ instances: 1 });
    skip(Number(await asSuperuser("base-1", "SHOW server_version_num")) < 170_000, "PostgreSQL 16 has none");
    await ledger.stop();
    await base.sql("base-1", "ALTER DATABASE app SET transaction_timeout = '1ms'");
    const spec = { cluster: { name: "base" }, name: "app", owner: "app", extensions: [{ name: "hstore" }] };
    await bed.client.create(Database, { metadata: base.at("app"), spec });
    await eventually("the extension", async () => (await bed.client.get(Database, base.at("app")))?.status?.applied);
  });

  it("gives a client that -rw still sends to a deposed primary no read-only connection", async () => {
    await start({ instances: 2 });
    await base.promote("base-2");
    await recovers();
    const log = logOf("base-1").replace(/.*it starts as a standby/s, "");
    expect(log).toMatch(/pg_hba.conf rejects connection/);
    expect(log).not.toMatch(/read-only transaction/);
  });
});

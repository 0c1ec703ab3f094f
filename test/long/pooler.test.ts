import { once } from "node:events";
import { afterAll, afterEach, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { Pod } from "../../src/kube/generated/core.ts";
import { scrape } from "../../src/postgres/metrics/scrape.fixture.ts";
import { ProcessPooler } from "../../src/postgres/pooler/process-pooler.fixture.ts";
import { TestBed, type TestCluster } from "../../src/postgres/test-bed.fixture.ts";
import { eventually } from "../../src/testing/eventually.ts";
import { postgresVersions } from "./postgres.fixture.ts";

describe.each(postgresVersions)("a Pooler before PostgreSQL %s", (version) => {
  let bed: TestBed;
  let base: TestCluster;
  let pooler: ProcessPooler;
  const reaches = (one: ProcessPooler, name: string) =>
    eventually(`${name} to serve`, async () => (await one.server()) === name);

  beforeAll(async () => {
    bed = await TestBed.start(version);
    base = await bed.create({ instances: 2, enableSuperuserAccess: true });
    await base.healthy();
    pooler = await ProcessPooler.start(bed, base, "pool", { pgbouncer: { poolMode: "transaction" } });
  });
  afterEach(({ task }) => {
    if (task.result?.state === "fail") console.error(pooler.log.slice(-6000));
  });
  afterAll(async () => {
    await pooler?.stop();
    await bed?.stop();
  });

  test("reaches that version, on which every default query works", async () => {
    expect(await pooler.ask("SHOW server_version")).toBe(version);
    for (const name of ["base-1", "base-2"]) {
      const healthy = { cnpg_collector_last_collection_error: 0, cnpg_last_error: 0 };
      expect(await scrape(base.kubelet.pod(base.at(name)))).toMatchObject(healthy);
    }
  });

  test("hides the deletion of the primary's pod, and one for reading, with its own lookup, moves to the new replica", async () => {
    const authQuery = "SELECT usename, passwd\nFROM pg_catalog.pg_shadow WHERE usename = $1";
    const pgbouncer = { authQuery, authQuerySecret: { name: "base-superuser" } };
    const reading = await ProcessPooler.start(bed, base, "reading", { type: "ro", pgbouncer });
    onTestFinished(() => reading.stop());
    expect(await reading.server()).toBe("base-2");
    await pooler.underWrites(async () => {
      await bed.client.delete(Pod, base.at("base-1"));
      await reaches(pooler, "base-2");
    });
    await reaches(reading, "base-1");
  });

  test("does not let an endless transaction hold up a switchover, or fail the other clients", async () => {
    await base.healthy();
    const client = await pooler.connect();
    await pooler.underWrites(async () => {
      await client.query("BEGIN");
      await base.promote("base-1");
    });
    await expect(client.query("COMMIT")).rejects.toThrow();
  });

  test("ends a query on a primary that has frozen, and follows the failover", async () => {
    await base.healthy();
    await pooler.ask("INSERT INTO ledger VALUES (-1)");
    const client = await pooler.connect();
    await client.query("BEGIN");
    base.kubelet.signal(base.at("base-1"), "SIGSTOP");
    await expect(client.query("SELECT 1")).rejects.toThrow(/database (killed|removed)|terminated/);
    await reaches(pooler, "base-2");
    expect(await pooler.ask("DELETE FROM ledger WHERE id = -1 RETURNING id")).toBe("-1");
  });

  test("lets an open transaction end when its pod stops", async () => {
    const client = await pooler.connect();
    await client.query("BEGIN");
    const [paused, exit] = [pooler.nextPause(), pooler.agent && once(pooler.agent, "exit")];
    pooler.agent?.kill("SIGTERM");
    await paused;
    await client.query("COMMIT");
    expect(await exit).toEqual([0, null]);
  });
});

import { X509Certificate } from "node:crypto";
import type { TLSSocket } from "node:tls";
import { afterAll, afterEach, beforeAll, expect, test } from "vitest";
import { Pooler } from "../../../kinds/pooler.ts";
import { Secret } from "../../../kube/generated/core.ts";
import { eventually } from "../../../testing/eventually.ts";
import { scrape } from "../../metrics/scrape.fixture.ts";
import { TestBed, type TestCluster } from "../../test-bed.fixture.ts";
import { ProcessPooler } from "../process-pooler.fixture.ts";

let bed: TestBed;
let base: TestCluster;
let pooler: ProcessPooler;

beforeAll(async () => {
  bed = await TestBed.start("18.6");
  base = await bed.create({ instances: 2 });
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

const shows = (series: string, value: number) =>
  eventually(
    series,
    async () => (await scrape(pooler))[`cnpg_pgbouncer_${series}{database="app",user="app"}`] === value,
  );

test("an application logs in with its own password, over TLS on both sides", async () => {
  expect(await pooler.ask("SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()")).toBe(true);
  await expect(pooler.connect({ password: "wrong" })).rejects.toThrow(/authentication failed/);
  await expect(pooler.connect({ user: "cnpg_pooler_pgbouncer" })).rejects.toThrow();
  await expect(pooler.connect({ database: "pgbouncer" })).rejects.toThrow(/not allowed/);
  await expect(pooler.ask("SELECT * FROM user_search('app')", { database: "postgres" })).rejects.toThrow(/denied/);
  await shows("pools_pool_mode", 2);
});

test("clients wait while it is paused, and go on when it is not", async () => {
  const client = await pooler.connect();
  const paused = pooler.nextPause();
  await pooler.change({ pgbouncer: { paused: true } });
  await paused;
  const answer = client.query("SELECT 1 AS one");
  await shows("pools_cl_waiting", 1);
  await pooler.change({ pgbouncer: { paused: false } });
  expect((await answer).rows).toEqual([{ one: 1 }]);
  await client.end();
});

test("new rules and a new certificate are taken up without dropping a client, and faulty settings are not", async () => {
  const client = await pooler.connect();
  await pooler.change({ pgbouncer: { pg_hba: ["hostnossl all all 0.0.0.0/0 reject"] } });
  const refusesPlainText = () =>
    pooler.ask("SELECT 1", { ssl: false }).then(
      () => false,
      (error) => /rejected/.test(error),
    );
  await eventually("the rule", refusesPlainText);

  for (const [pgbouncer, why] of [
    [{ pg_hba: ["host nonsense"] }, /hba/],
    [{ pg_hba: [], parameters: { default_pool_size: "many" } }, /default_pool_size/],
  ] as const) {
    await pooler.change({ pgbouncer });
    await eventually("the refusal", async () =>
      why.test((await bed.client.get(Pooler, pooler.key))?.status?.phaseReason ?? ""),
    );
    expect(await refusesPlainText()).toBe(true);
  }
  await pooler.change({ pgbouncer: { parameters: null } });

  await bed.client.delete(Secret, base.at("pool-tls"));
  const { serialNumber } = new X509Certificate((await base.secret("pool-tls"))["tls.crt"]);
  await pooler.mountSecrets();
  await eventually("the new certificate", async () => {
    const fresh = await pooler.connect();
    const shown = (fresh.connection.stream as TLSSocket).getPeerX509Certificate();
    await fresh.end();
    return shown?.serialNumber === serialNumber;
  });
  await client.query("SELECT 1");
  await client.end();
});

test("clients in transactions see no error across a switchover", async () => {
  const client = await pooler.connect();
  await pooler.underWrites(async () => {
    await client.query("BEGIN");
    const [paused, promoted] = [pooler.nextPause(), base.promote("base-2")];
    await paused;
    await client.query("INSERT INTO ledger VALUES (0); COMMIT");
    await promoted;
  });
  expect((await client.query("SELECT id FROM ledger WHERE id = 0")).rowCount).toBe(1);
  expect(await pooler.server()).toBe("base-2");
  await client.end();
});

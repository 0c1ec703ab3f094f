import { X509Certificate } from "node:crypto";
import { once } from "node:events";
import type { TLSSocket } from "node:tls";
import { afterAll, afterEach, beforeAll, expect, test } from "vitest";
import { Pooler } from "../../../kinds/pooler.ts";
import { Pod, Secret } from "../../../kube/generated/core.ts";
import { eventually } from "../../../testing/eventually.ts";
import { Ledger, ledgerTable } from "../../ledger.fixture.ts";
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

const hostOf = (name: string) => base.kubelet.pod(base.at(name)).host;
const whereAmI = "SELECT host(inet_server_addr())";
const shows = (series: string, value: number) =>
  eventually(
    series,
    async () => (await scrape(pooler))[`cnpg_pgbouncer_${series}{database="app",user="app"}`] === value,
  );

function nextPause() {
  const seen = pooler.log.length;
  return eventually("the pause", () => pooler.log.slice(seen).includes("its clients wait"));
}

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
  const paused = nextPause();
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

test("clients in transactions see no error across a switchover or the deletion of the primary's pod", async () => {
  await pooler.ask(ledgerTable);
  const client = await pooler.connect();
  await client.query("BEGIN");
  const ledger = new Ledger(() => pooler.connect(), 4);
  const writesGoOn = async () => {
    const wanted = ledger.acknowledged.length + 20;
    await eventually("more writes", () => ledger.acknowledged.length > wanted);
  };
  await writesGoOn();
  const paused = nextPause();
  const promoted = base.promote("base-2");
  await paused;
  await client.query("INSERT INTO ledger VALUES (0); COMMIT");
  await promoted;
  await writesGoOn();
  expect((await client.query(whereAmI)).rows).toEqual([{ host: hostOf("base-2") }]);

  await base.healthy();
  await bed.client.delete(Pod, base.at("base-2"));
  await eventually("base-1 to serve", async () => (await pooler.ask(whereAmI)) === hostOf("base-1"));
  await writesGoOn();
  await ledger.stop();
  await client.end();
  expect(ledger.failures).toEqual([]);
  expect(ledger.missingFrom(await base.sql("base-1", "SELECT id FROM ledger"))).toEqual([]);
});

test("a query on a primary that has frozen is ended, and the next reaches its successor", async () => {
  await base.healthy();
  const client = await pooler.connect();
  await client.query("BEGIN");
  base.kubelet.signal(base.at("base-1"), "SIGSTOP");
  await expect(client.query("SELECT 1")).rejects.toThrow(/database killed|terminated/);
  expect(await eventually("an answer", () => pooler.ask(whereAmI))).toBe(hostOf("base-2"));
});

test("a stopping pod lets an open transaction end", async () => {
  const client = await pooler.connect();
  await client.query("BEGIN");
  const paused = nextPause();
  const exit = pooler.agent && once(pooler.agent, "exit");
  pooler.agent?.kill("SIGTERM");
  await paused;
  await client.query("COMMIT");
  expect(await exit).toEqual([0, null]);
});

import { execFile } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { rm } from "node:fs/promises";
import { promisify } from "node:util";
import { afterAll, afterEach, beforeAll, describe, expect, it } from "vitest";
import { Cluster } from "../../src/kinds/cluster.ts";
import { clusterPhases } from "../../src/kinds/cluster-names.ts";
import { PersistentVolumeClaim, Pod } from "../../src/kube/generated/core.ts";
import { Ledger, ledgerTable } from "../../src/postgres/ledger.fixture.ts";
import { childrenOf } from "../../src/postgres/process-kubelet.fixture.ts";
import { nameOf } from "../../src/postgres/protocol/authority.ts";
import { TestBed, type TestCluster } from "../../src/postgres/test-bed.fixture.ts";
import { eventually } from "../../src/testing/eventually.ts";

let bed: TestBed;
let base: TestCluster;
let ledger: Ledger;

const pid = (name: string): number => base.kubelet.pod(base.at(name)).agent.pid ?? Number.NaN;
const logOf = (name: string): string => base.kubelet.logOf(base.at(name));
const dataOf = (name: string): string => `${base.kubelet.pod(base.at(name)).volume}/pgdata`;
const postmasterOf = (name: string): number =>
  Number.parseInt(readFileSync(`${dataOf(name)}/postmaster.pid`, "utf8"), 10);

function receiverOf(name: string): number {
  const isReceiver = (child: number): boolean => readFileSync(`/proc/${child}/cmdline`, "utf8").includes("walreceiver");
  return childrenOf(postmasterOf(name)).find(isReceiver) ?? Number.NaN;
}

async function asSuperuser(name: string, sql: string, database = "app"): Promise<string> {
  const { folder, port } = base.kubelet.pod(base.at(name));
  const args = ["-h", `${folder}/run`, "-p", String(port), "-U", "postgres", "-d", database, "-Atc", sql];
  return (
    await promisify(execFile)(`${base.kubelet.bin}/psql`, args, { ...base.kubelet.owner, cwd: folder })
  ).stdout.trim();
}

async function primary(): Promise<string> {
  const record = await base.record();
  return nameOf(record, record.primary);
}

/** Writers that try every instance in turn, so that a deposed primary would get writes too. */
async function start(spec: Parameters<TestBed["create"]>[0]): Promise<void> {
  base = await bed.create(spec);
  await base.healthy();
  await base.sql("base-1", ledgerTable);
  const login = { ...(await base.login()), connectionTimeoutMillis: 1000, query_timeout: 1000 };
  let turn = 0;
  ledger = new Ledger(() => base.connect(`base-${1 + (turn++ % ((spec?.instances ?? 1) + 1))}`, login));
  await writesGoOn();
}

async function writesGoOn(count = 10): Promise<void> {
  const wanted = ledger.acknowledged.length + count;
  await eventually("more acknowledged writes", () => ledger.acknowledged.length >= wanted);
}

async function takeover(from: string): Promise<string> {
  return eventually(`a successor to ${from}`, async () => (await primary()) !== from && primary());
}

/** Healthy again, and every instance holds every acknowledged row. */
async function recovers(): Promise<void> {
  await writesGoOn();
  await ledger.stop();
  await eventually(
    "every acknowledged row on every instance",
    async () => {
      for (const name of (await base.healthy()).instanceNames ?? []) {
        expect(ledger.missingFrom(await base.sql(name, "SELECT id FROM ledger"))).toEqual([]);
      }
      return true;
    },
    { timeoutMs: 90_000 },
  );
}

describe.each(process.env.POSTGRES_VERSIONS?.split(",") ?? ["18.6", "16"])("PostgreSQL %s under writes", (version) => {
  beforeAll(async () => {
    bed = await TestBed.start(version);
  });
  afterAll(() => bed?.stop());
  afterEach(async ({ task }) => {
    await ledger?.stop();
    const items = await bed.client.list(Pod, { namespace: base.key.namespace });
    if (task.result?.state === "fail")
      for (const { metadata } of items) console.error(`--- ${metadata.name}\n${logOf(metadata.name).slice(-9000)}`);
    else console.info(`longest gap: ${ledger.longestGapMs(0)} ms`);
    await bed.client.delete(Cluster, base.key);
    for (const { metadata } of items) await bed.client.delete(Pod, metadata, { gracePeriodSeconds: 0 });
  });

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

  it("does not stop itself when a first standby appears after a long time alone", async () => {
    await start({ instances: 1 });
    const [postmaster, since] = [postmasterOf("base-1"), Date.now()];
    await eventually("writes past the fencing deadline", () => (ledger.acknowledged.at(-1)?.at ?? 0) > since + 11_000);
    await base.change({ instances: 2 });
    await recovers();
    expect(postmasterOf("base-1")).toBe(postmaster);
  });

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
    process.kill(postmasterOf("base-1"), "SIGKILL");
    await eventually("a new timeline", async () => (await base.record()).timeline === 2);
    await recovers();
  });

  it("switches over, there and back, without rewinding", async () => {
    await start({ instances: 3 });
    for (const name of ["base-3", "base-1"]) {
      await base.askForSwitchover(name);
      await eventually(`${name} to take over`, async () => (await base.status())?.currentPrimary === name);
      await base.healthy();
    }
    await recovers();
    expect(logOf("base-1")).not.toMatch(/it clones|it rewinds/);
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

  it("does not promote a standby that may lack commits, and says why", async () => {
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

  it("holds a switchover back while the target's replay is paused", async () => {
    await start({ instances: 2 });
    await asSuperuser("base-2", "SELECT pg_wal_replay_pause()");
    await base.reaches(clusterPhases.waiting, /replay is paused/);
    await writesGoOn(50);
    await base.askForSwitchover("base-2");
    await base.reaches(clusterPhases.switchover, /waits for base-2/);
    await writesGoOn();
    await asSuperuser("base-2", "SELECT pg_wal_replay_resume()");
    await takeover("base-1");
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

  it("replaces a standby whose claim is deleted", async () => {
    await start({ instances: 2 });
    await bed.client.delete(PersistentVolumeClaim, base.at("base-2"));
    await eventually("a new standby", async () => (await base.status())?.instanceNames?.join() === "base-1,base-3");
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

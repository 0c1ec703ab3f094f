/** Clusters whose agents run as plain processes on real PostgreSQL, while clients write. One at a time. */
import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { promisify } from "node:util";
import { afterAll, afterEach, beforeAll, describe, expect } from "vitest";
import { Cluster } from "../../src/kinds/cluster.ts";
import { Pod } from "../../src/kube/generated/core.ts";
import { Ledger, ledgerTable } from "../../src/postgres/ledger.fixture.ts";
import { childrenOf } from "../../src/postgres/process-kubelet.fixture.ts";
import { nameOf } from "../../src/postgres/protocol/authority.ts";
import { TestBed, type TestCluster } from "../../src/postgres/test-bed.fixture.ts";
import { eventually } from "../../src/testing/eventually.ts";

export const postgresVersions = process.env.POSTGRES_VERSIONS?.split(",") ?? ["18.6", "17.10", "16.14"];

export let bed: TestBed;
export let base: TestCluster;
export let ledger: Ledger;
let clientTimeoutMs: number;

export const pid = (name: string): number => base.kubelet.pod(base.at(name)).agent.pid ?? Number.NaN;
export const logOf = (name: string): string => base.kubelet.logOf(base.at(name));
export const dataOf = (name: string): string => `${base.kubelet.pod(base.at(name)).volume}/pgdata`;
export const postmasterOf = (name: string): number =>
  Number.parseInt(readFileSync(`${dataOf(name)}/postmaster.pid`, "utf8"), 10);

export function receiverOf(name: string): number {
  const isReceiver = (child: number): boolean => readFileSync(`/proc/${child}/cmdline`, "utf8").includes("walreceiver");
  return childrenOf(postmasterOf(name)).find(isReceiver) ?? Number.NaN;
}

export async function asSuperuser(name: string, sql: string, database = "app"): Promise<string> {
  const { folder, port } = base.kubelet.pod(base.at(name));
  const args = ["-h", `${folder}/run`, "-p", String(port), "-U", "postgres", "-d", database, "-Atc", sql];
  return (
    await promisify(execFile)(`${base.kubelet.bin}/psql`, args, { ...base.kubelet.owner, cwd: folder })
  ).stdout.trim();
}

export async function primary(): Promise<string> {
  const record = await base.record();
  return nameOf(record, record.primary);
}

/** Writers that try every instance in turn, so that a deposed primary would get writes too. */
export async function start(spec: Parameters<TestBed["create"]>[0]): Promise<void> {
  base = await bed.create(spec);
  await base.healthy();
  await base.sql("base-1", ledgerTable);
  const login = { ...(await base.login()), connectionTimeoutMillis: clientTimeoutMs, query_timeout: clientTimeoutMs };
  let turn = 0;
  const prefix = `${base.key.namespace}/`;
  ledger = new Ledger(async () => {
    const names = [...base.kubelet.pods.keys()].filter((key) => key.startsWith(prefix));
    return base.connect(names[turn++ % names.length]?.slice(prefix.length) ?? "", login);
  });
  await writesGoOn();
}

export async function writesGoOn(count = 10): Promise<void> {
  const wanted = ledger.acknowledged.length + count;
  await eventually("more acknowledged writes", () => ledger.acknowledged.length >= wanted);
}

export async function takeover(from: string): Promise<string> {
  return eventually(`a successor to ${from}`, async () => (await primary()) !== from && primary());
}

/** Healthy again, and every instance holds every acknowledged row. */
export async function recovers(): Promise<void> {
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

/** Declares tests for each version in `POSTGRES_VERSIONS`. */
export function underWrites(
  tests: () => void,
  { versions = postgresVersions, scheduled = false, patientClients = false } = {},
): void {
  describe.each(process.env.POSTGRES_VERSIONS?.split(",") ?? versions)("PostgreSQL %s under writes", (version) => {
    beforeAll(async () => {
      // Only clients of an instance that may hang need to give up soon, and on a starved machine those never connect.
      clientTimeoutMs = patientClients ? 15_000 : 1000;
      bed = await TestBed.start(version, { scheduled });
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

    tests();
  });
}

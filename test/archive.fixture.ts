/** Clusters whose agents run as plain processes on real PostgreSQL, and archive to a real store. */
import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { promisify } from "node:util";
import { afterAll, afterEach, beforeAll, beforeEach } from "vitest";
import { Backup } from "../src/kinds/backup.ts";
import { Cluster } from "../src/kinds/cluster.ts";
import { Pod, Secret } from "../src/kube/generated/core.ts";
import { takeBackup } from "../src/postgres/backup/commands/take.ts";
import { never, secretName, startStore, type TestStore } from "../src/postgres/backup/stores.fixture.ts";
import { childrenOf } from "../src/postgres/process-kubelet.fixture.ts";
import { TestBed, type TestCluster } from "../src/postgres/test-bed.fixture.ts";
import { eventually } from "../src/testing/eventually.ts";
import { amarrePath, attempt } from "./lab.fixture.ts";

export let bed: TestBed;
export let store: TestStore;
/** The test's own, and its folder in the store. */
export let namespace: string;

export function withArchive(kind: "S3" | "Azure", version = "18.6"): void {
  beforeAll(async () => {
    [bed, store] = await Promise.all([TestBed.start(version), startStore(kind)]);
  });
  afterAll(() => Promise.all([bed?.stop(), store?.stop()]));
  beforeEach(async () => {
    namespace = await bed.namespace();
    await bed.client.create(Secret, { metadata: { namespace, name: secretName }, stringData: store.secrets });
  });
  afterEach(async ({ task }) => {
    await store.gate.open();
    const pods = await bed.client.list(Pod, { namespace });
    for (const { metadata } of task.result?.state === "fail" ? pods : []) {
      console.error(`--- ${metadata.name}\n${bed.kubelet?.logOf(metadata).slice(-5000)}`);
    }
    for (const { metadata } of await bed.client.list(Cluster, { namespace })) await destroy(metadata.name);
  });
}

export const storeSpec = (compression?: "gzip") => ({
  ...store.spec(namespace),
  wal: { compression },
  data: { compression, immediateCheckpoint: true },
});

export const create = (name: string, spec = {}): Promise<TestCluster> => bed.create(spec, { name, namespace });

/** A Cluster `base` that archives, with an empty table `t`. */
export async function archiving(spec = {}, compression?: "gzip"): Promise<TestCluster> {
  const base = await create("base", { backup: { barmanObjectStore: storeSpec(compression) }, ...spec });
  await base.healthy();
  await base.sql("base-1", "CREATE TABLE t (id int PRIMARY KEY)");
  return base;
}

export const recovering = (recoveryTarget?: object) => ({
  bootstrap: { recovery: { source: "base", recoveryTarget } },
  externalClusters: [{ name: "base", barmanObjectStore: storeSpec() }],
});

/** No garbage collector runs here. */
export async function destroy(name: string): Promise<void> {
  await bed.client.delete(Cluster, { namespace, name });
  for (const { metadata } of await bed.client.list(Pod, { namespace, labelSelector: `cnpg.io/cluster=${name}` })) {
    await bed.client.delete(Pod, metadata, { gracePeriodSeconds: 0 });
  }
}

export const backUp = (name: string, request = {}) =>
  takeBackup(
    bed.client,
    { namespace, name: "base" },
    { name, ...request },
    { timeoutMs: 120_000, tell: () => undefined },
  );

export const backupStatus = async (name: string) => (await bed.client.get(Backup, { namespace, name }))?.status;

export async function asSuperuser(pod: string, sql: string, database = "app"): Promise<string> {
  const { folder, port } = bed.kubelet.pod({ namespace, name: pod });
  const args = ["-h", `${folder}/run`, "-p", String(port), "-U", "postgres", "-d", database, "-Atc", sql];
  return (
    await promisify(execFile)(`${bed.kubelet.bin}/psql`, args, { ...bed.kubelet.owner, cwd: folder })
  ).stdout.trim();
}

export const rowsOf = async (pod: string) => asSuperuser(pod, "SELECT string_agg(id::text, ',' ORDER BY id) FROM t");

/** Ends the segment that is being written, and gives its name. */
export const switchWal = (pod: string) => asSuperuser(pod, "SELECT pg_walfile_name(pg_switch_wal() - 1)");

export async function archived(segment: string) {
  const folder = await store.folder(namespace);
  const prefix = `wals/${segment.slice(0, 16)}/${segment}`;
  return eventually(`${segment} to be archived`, async () =>
    (await folder.entries(prefix, never)).find(({ key }) => [prefix, `${prefix}.gz`].includes(key)),
  );
}

export function condition(cluster: TestCluster, type: string, status: string, message = /(?:)/) {
  return eventually(
    `${type} to be ${status} with ${message}`,
    async () => {
      const found = (await cluster.status())?.conditions?.find((each) => each.type === type);
      if (found?.status === status && message.test(found.message ?? "")) return found;
      throw new Error(JSON.stringify(found));
    },
    { timeoutMs: 120_000 },
  );
}

export function archivistOf(pod: string): number {
  const agent = bed.kubelet.pod({ namespace, name: pod }).agent.pid;
  return childrenOf(agent).find((pid) => readFileSync(`/proc/${pid}/cmdline`, "utf8").includes("archivist"));
}

export const pg = (...args: string[]) =>
  attempt(process.execPath, [amarrePath, "pg", ...args, "-n", namespace, "--kubeconfig", bed.plane.kubeconfig]);

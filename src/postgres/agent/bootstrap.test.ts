import { readlink } from "node:fs/promises";
import { afterAll, beforeAll, expect, it } from "vitest";
import { clusterPhases } from "../../kinds/cluster-names.ts";
import { ConfigMap, Secret } from "../../kube/generated/core.ts";
import { eventually } from "../../testing/eventually.ts";
import { TestBed, type TestCluster } from "../test-bed.fixture.ts";

let bed: TestBed;
let base: TestCluster;

beforeAll(async () => {
  bed = await TestBed.start("18.6");
});
afterAll(() => bed?.stop());

it("runs initdb with its options and hooks, once what they need is there and right", async () => {
  const step = (name: string): string => `INSERT INTO steps (name) VALUES ('${name}')`;
  const initdb = {
    database: "shop",
    localeProvider: "icu" as const,
    icuLocale: "fr-FR",
    icuRules: "&b < a",
    walSegmentSize: 4,
    dataChecksums: false,
    postInitSQL: ["CREATE ROLE copier LOGIN REPLICATION PASSWORD 'a:b\\c'"],
    postInitTemplateSQL: ["CREATE TABLE steps (id serial, name text); GRANT ALL ON steps TO shop"],
    postInitApplicationSQL: ["SELECT mistake"],
    postInitApplicationSQLRefs: {
      configMapRefs: [{ name: "sql", key: "last" }],
      secretRefs: [{ name: "sql", key: "second" }],
    },
  };
  base = await bed.create({
    bootstrap: { initdb },
    walStorage: { size: "1Gi" },
    probes: { startup: { type: "query" }, readiness: { type: "streaming", maximumLag: "1Mi" } },
    postgresql: {
      parameters: { "pg_stat_statements.max": "200", log_statement: "all" },
      shared_preload_libraries: ["auto_explain"],
      pg_hba: ["hostssl replication copier all scram-sha-256"],
    },
  });
  await bed.client.create(ConfigMap, { metadata: base.at("sql"), data: { last: step("ConfigMap") } });
  await base.reaches(clusterPhases.firstPrimary, /the Secret sql does not exist/);
  await bed.client.create(Secret, {
    metadata: base.at("sql"),
    stringData: { second: step("Secret"), copier: "a:b\\c" },
  });
  await base.reaches(clusterPhases.firstPrimary, /postInitApplicationSQL\[0\] failed: column "mistake"/);
  await base.change({ bootstrap: { initdb: { postInitApplicationSQL: [step("inline")] } } });
  await base.healthy();

  expect(await base.sql("base-1", "SELECT name FROM steps ORDER BY id")).toEqual(["inline", "Secret", "ConfigMap"]);
  expect(await base.sql("base-1", "SELECT 'b' < 'a'; SHOW wal_segment_size; SHOW data_checksums")).toEqual([
    true,
    "4MB",
    "off",
  ]);
  expect(await base.sql("base-1", "SELECT current_setting('auto_explain.log_analyze')")).toEqual(["off"]);
  await eventually("pg_stat_statements", () => base.sql("base-1", "SELECT count(*) FROM pg_stat_statements"));
  expect(await readlink(`${base.kubelet.pod(base.at("base-1")).volume}/pgdata/pg_wal`)).toMatch(/\/pg_wal$/);
  expect(base.kubelet.logOf(base.at("base-1"))).not.toMatch(/a:b|'Secret'/);
}, 300_000);

it("then takes back the agents' right to the hooks' objects, and refuses a new bootstrap", async () => {
  const agent = await bed.clientFor(base.key.namespace, "base");
  await expect.poll(() => agent.get(Secret, base.at("sql")).catch(String), { timeout: 60_000 }).toMatch(/forbidden/);
  agent.close();
  await expect(base.change({ bootstrap: { initdb: { owner: "other" } } })).rejects.toThrow(/cannot be changed/);
});

it("copies a running server, and gives the copy its own application", async () => {
  const { host, port } = base.kubelet.pod(base.at("base-1"));
  const source = {
    name: "old",
    connectionParameters: { host: "base-rw", hostaddr: host, port: `${port}`, user: "copier", sslmode: "verify-full" },
    password: { name: "sql", key: "copier" },
    sslRootCert: { name: "base-ca", key: "ca.crt" },
  };
  const copy = await bed.create(
    { bootstrap: { pg_basebackup: { source: "old", database: "shop", owner: "heir" } }, externalClusters: [source] },
    { name: "copy", namespace: base.key.namespace },
  );
  await copy.healthy();
  const sql =
    "SELECT current_user; SELECT count(*)::int FROM pg_tables WHERE tablename = 'steps'; SELECT pg_is_in_recovery()";
  expect(await copy.sql("copy-1", sql)).toEqual(["heir", 1, false]);
}, 300_000);

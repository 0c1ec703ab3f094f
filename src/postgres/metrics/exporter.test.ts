import { afterAll, beforeAll, expect, test } from "vitest";
import { clusterPhases } from "../../kinds/cluster-names.ts";
import { operationAnnotations } from "../../kinds/cluster-operations.ts";
import { CustomResourceDefinition } from "../../kube/generated/apiextensions.ts";
import { ConfigMap, Secret } from "../../kube/generated/core.ts";
import { eventually } from "../../testing/eventually.ts";
import { TestBed, type TestCluster } from "../test-bed.fixture.ts";
import { scrape } from "./scrape.fixture.ts";

let bed: TestBed;
let base: TestCluster;

beforeAll(async () => {
  bed = await TestBed.start(process.env.POSTGRES_VERSION ?? "18.6");
  base = await bed.create({ instances: 2 });
  await base.healthy();
});
afterAll(() => bed?.stop());

const podOf = (name: string) => base.kubelet.pod(base.at(name));
const shows = (name: string, wanted: Record<string, number>, tls?: Parameters<typeof scrape>[1]) =>
  eventually(`metrics of ${name}`, async () => {
    const metrics = await scrape(podOf(name), tls);
    expect(metrics).toMatchObject(wanted);
    return metrics;
  });
const monitored = (reason: string) =>
  eventually(reason, async () =>
    (await base.status())?.conditions?.find((one) => one.type === "Monitored" && one.reason === reason),
  );

test("both instances show their health and replication under CloudNativePG's names", async () => {
  const common = {
    'cnpg_collector_up{cluster="base"}': 1,
    cnpg_last_error: 0,
    'cnpg_pg_settings_setting{name="ssl"}': 1,
  };
  const primary = await shows("base-1", {
    ...common,
    cnpg_pg_replication_in_recovery: 0,
    cnpg_pg_replication_streaming_replicas: 1,
    'cnpg_collector_sync_replicas{value="observed"}': 1,
    'cnpg_collector_pg_wal{value="min"}': 2,
  });
  expect(primary['cnpg_pg_database_size_bytes{datname="app"}']).toBeGreaterThan(1e6);
  expect(Object.keys(primary).join("\n")).toMatch(
    /^cnpg_pg_stat_replication_replay_lag_seconds.*application_name="base-2"/m,
  );
  await shows("base-2", { ...common, cnpg_pg_replication_in_recovery: 1, cnpg_pg_replication_is_wal_receiver_up: 1 });
});

const gauge = (query: string, more = {}) => ({ query, metrics: [{ n: { usage: "GAUGE" } }], ...more });

test("custom queries run without rights, and one that fails or is too large leaves the others", async () => {
  await base.sql("base-1", "CREATE TABLE open (n int); INSERT INTO open VALUES (7); CREATE TABLE closed (n int)");
  await base.sql("base-1", "GRANT ALL ON open TO cnpg_metrics_exporter");
  const refused = {
    closed: gauge("SELECT n FROM closed"),
    verifiers: gauge("SELECT count(*) AS n FROM pg_authid"),
    elevates: gauge("SELECT length(set_config('role', 'postgres', false)) AS n"),
    writes: gauge("INSERT INTO open VALUES (8) RETURNING n"),
    commits: gauge("COMMIT; BEGIN READ WRITE; INSERT INTO open VALUES (9); COMMIT"),
    huge: gauge("SELECT 1 AS n, repeat('x', 50000000)"),
  };
  const queries = {
    ...refused,
    open: gauge("SELECT sum(n) AS n FROM open;", { primary: true }),
    never: gauge("SELECT 1 AS n", { predicate_query: "SELECT false" }),
  };
  const everywhere = `
    each:
      query: SELECT current_database() AS db, 1 AS n
      target_databases: ["*"]
      metrics: [{db: {usage: LABEL}}, {n: {usage: COUNTER}}]`;
  await bed.client.create(ConfigMap, {
    metadata: base.at("mine"),
    data: { good: JSON.stringify(queries), bad: "a: {}" },
  });
  await bed.client.create(Secret, { metadata: base.at("mine"), stringData: { everywhere } });
  await base.change({
    monitoring: {
      metricsQueriesTTL: "0",
      disableDefaultQueries: true,
      customQueriesConfigMap: ["good", "bad"].map((key) => ({ name: "mine", key })),
      customQueriesSecret: [{ name: "mine", key: "everywhere" }],
    },
  });
  expect((await monitored("QueriesRefused")).message).toMatch(/key bad of the ConfigMap mine is left out: a\.query/);

  const each = { 'cnpg_each_n{db="app"}': 1, 'cnpg_each_n{db="postgres"}': 1 };
  await shows("base-1", each);
  const metrics = await shows("base-1", { cnpg_open_n: 7, cnpg_last_error: 1 });
  const failed = Object.keys(metrics).flatMap((series) => /^cnpg_errors_total\{query="(.*)"/.exec(series)?.[1] ?? []);
  expect(failed).toEqual(Object.keys(refused));
  expect(Object.keys(metrics).filter((series) => /^cnpg_(never|pg)_/.test(series))).toEqual([]);
  expect(await shows("base-2", each)).not.toHaveProperty("cnpg_open_n");
  expect(base.kubelet.logOf(base.at("base-1"))).toContain(
    "huge failed in the database app: its result exceeds 256 KiB",
  );
});

test("TLS needs no restart, and a PodMonitor comes once its kind exists and goes when it is turned off", async () => {
  await base.change({ monitoring: null });
  await base.change({ monitoring: { tls: { enabled: true }, enablePodMonitor: true } });
  const { agent } = podOf("base-1");
  await shows(
    "base-1",
    { cnpg_last_error: 0 },
    { ca: (await base.secret("base-ca"))["ca.crt"], servername: "base-rw" },
  );
  await expect(scrape(podOf("base-1"))).rejects.toThrow();
  expect(podOf("base-1").agent).toBe(agent);
  expect((await monitored("NoPodMonitor")).message).toContain("Prometheus Operator");

  const [group, plural] = ["monitoring.coreos.com", "podmonitors"];
  const schema = { openAPIV3Schema: { type: "object", "x-kubernetes-preserve-unknown-fields": true } };
  await bed.client.create(CustomResourceDefinition, {
    metadata: { name: `${plural}.${group}` },
    spec: {
      group,
      scope: "Namespaced",
      names: { kind: "PodMonitor", plural },
      versions: [{ name: "v1", served: true, storage: true, schema }],
    },
  });
  const kind = await eventually("the kind", () => bed.client.discover(`${group}/v1`, "PodMonitor"));
  await base.change({ monitoring: { podMonitorRelabelings: [{ targetLabel: "team" }] } });
  await monitored("Configured");
  const endpoint = { port: "metrics", scheme: "https", relabelings: [{ targetLabel: "team" }] };
  expect(await bed.client.get(kind, base.key)).toMatchObject({ spec: { podMetricsEndpoints: [endpoint] } });
  await base.annotate({ [operationAnnotations.reconciliationLoop]: "disabled" });
  await base.change({ monitoring: null });
  await base.reaches(clusterPhases.waiting, /paused/);
  expect(await bed.client.get(kind, base.key)).toBeDefined();
  await base.annotate({ [operationAnnotations.reconciliationLoop]: null });
  await eventually("no PodMonitor", async () => !(await bed.client.get(kind, base.key)));
});

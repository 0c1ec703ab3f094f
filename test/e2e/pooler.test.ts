import { expect, onTestFinished } from "vitest";
import { Pooler } from "../../src/kinds/pooler.ts";
import { Pod, Secret } from "../../src/kube/generated/core.ts";
import { postgresRepository } from "../../src/lab/images/names.ts";
import { trueCondition } from "../../src/sdk/resource.ts";
import { eventually } from "../../src/testing/eventually.ts";
import { Drill } from "../drill.fixture.ts";
import { test } from "./cluster.fixture.ts";

/** Any other is built when the first node pulls it, which takes longer. */
const version = process.env.POSTGRES_VERSION ?? "18.6";

test("a Pooler's clients see no error across a switchover, and its pods and the Cluster's show metrics", async ({
  client,
  kubectl,
  lab,
  namespace,
}) => {
  const at = (name: string) => ({ namespace, name });
  const drill = new Drill(lab, client, at("base"));
  const pgbouncer = { poolMode: "transaction" } as const;
  for (const type of ["rw", "ro"] as const) {
    await client.create(Pooler, { metadata: at(`pool-${type}`), spec: { cluster: { name: "base" }, type, pgbouncer } });
  }
  const { primary } = await drill.scale(2, { imageName: `${postgresRepository}:${version}` });
  for (const name of ["pool-rw", "pool-ro"]) {
    const ready = async () => trueCondition(await client.get(Pooler, at(name)), "Ready");
    await eventually(`${name} to be ready`, ready, { timeoutMs: 180_000 });
  }

  const password = atob((await client.get(Secret, at("base-app")))?.data?.password ?? "");
  const ask = async (host: string, sql: string) => {
    const target = `host=${host} user=app dbname=app sslmode=verify-full sslrootcert=/controller/run/ca.crt`;
    return (await drill.exec(primary, "env", `PGPASSWORD=${password}`, "psql", target, "-Atc", sql)).trim();
  };
  expect(await eventually("an answer", () => ask("pool-rw", "SHOW server_version"))).toBe(version);
  expect(await eventually("an answer", () => ask("pool-ro", "SELECT pg_is_in_recovery()"))).toBe("t");

  const writers = await drill.write({ through: { service: "pool-rw" }, timeoutMs: 60_000 });
  onTestFinished(() => writers.stop());
  await drill.switchOver();
  await writers.goOn();
  await writers.stop();
  expect(writers.failures).toEqual([]);
  expect(await writers.lost()).toEqual([]);
  await drill.settled();
  expect(await eventually("an answer", () => ask("pool-ro", "SELECT pg_is_in_recovery()"))).toBe("t");

  const metricsOf = (pod: string, port: number) =>
    kubectl("get", "--raw", `/api/v1/namespaces/${namespace}/pods/${pod}:${port}/proxy/metrics`);
  const [pod] = await client.list(Pod, { namespace, labelSelector: "cnpg.io/poolerName=pool-rw" });
  expect(await metricsOf(pod?.metadata.name ?? "", 9127)).toMatch(
    /^cnpg_pgbouncer_stats_total_xact_count\{database="app"\} [1-9]/m,
  );
  expect(await metricsOf(primary.name, 9187)).toContain("\ncnpg_pg_replication_in_recovery 1\n");
});

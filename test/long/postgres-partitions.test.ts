/** Real partitions on real nodes, where packets vanish and nothing is refused. C is cloudnative-pg/cloudnative-pg. */
import { afterAll, beforeAll, beforeEach, expect, it } from "vitest";
import { Client } from "../../src/kube/client.ts";
import { Namespace } from "../../src/kube/generated/core.ts";
import { readOverview } from "../../src/postgres/overview.ts";
import { timing } from "../../src/postgres/protocol/timing.ts";
import { eventually } from "../../src/testing/eventually.ts";
import { Drill } from "../drill.fixture.ts";
import { reasonToSkip } from "../lab.fixture.ts";
import { startSharedLab } from "../shared-lab.fixture.ts";
import type { Writers } from "../writers.fixture.ts";

const obstacle = await reasonToSkip();
let drill: Drill;
let writers: Writers;
let teardown: (() => Promise<void>) | undefined;

beforeAll(async () => {
  if (obstacle) return;
  const shared = await startSharedLab();
  teardown = shared.teardown;
  const client = await Client.connect({ kubeconfig: shared.lab.home.kubeconfig });
  await client.create(Namespace, { metadata: { name: "partitions" } });
  drill = new Drill(shared.lab, client, { namespace: "partitions", name: "base" });
  await drill.scale(2);
  writers = await drill.write();
});
beforeEach(({ skip }) => skip(obstacle !== undefined, obstacle));
afterAll(async () => {
  await writers?.stop();
  await drill?.client.delete(Namespace, { name: drill.key.namespace });
  drill?.client.close();
  await teardown?.();
});

it("C 7901: while the API server hangs and the peers are fine, nothing restarts and writes go on", async () => {
  const { primary, standbys } = await drill.settled();
  const state = async () => [
    (await readOverview(drill.client, drill.key)).record.epoch,
    await drill.exec(primary, "psql", "-Atc", "SELECT pg_postmaster_start_time()"),
  ];
  const before = await state();
  const heals = await Promise.all(
    [primary, ...standbys].map((place) => drill.breakNode("partition", place, "--from", "api")),
  );
  try {
    const past = Date.now() + 1.5 * timing.fenceMs;
    await eventually("writes well past the fencing deadline", () => (writers.acknowledged.at(-1)?.at ?? 0) > past);
  } finally {
    for (const heal of heals) await heal();
  }
  expect(await eventually("the node to answer", state)).toEqual(before);
});

it("C 11280: an open connection to a primary that is cut off gets no commit once another leads, even with the operator down", async () => {
  const { primary } = await drill.settled();
  // The client is in the primary's pod, so it stays connected. It prints the server's clock after each commit.
  await drill.exec(primary, "psql", "-d", "app", "-c", "CREATE TABLE inside (id serial)");
  const loop = `while echo "$1"; do sleep 0.05; done | psql -d app -qAt -v ON_ERROR_STOP=1 > /tmp/acknowledged 2> /tmp/errors`;
  const sql =
    "INSERT INTO inside DEFAULT VALUES RETURNING id \\gset\nSELECT :id, floor(extract(epoch FROM now()) * 1000);";
  await drill.exec(primary, "sh", "-c", `(${loop}) < /dev/null > /dev/null 2>&1 &`, "sh", sql);
  await eventually("the client to write", () => drill.exec(primary, "cat", "/tmp/acknowledged"));

  const startOperator = await drill.stopOperator();
  const heal = await drill.breakNode("partition", primary);
  const cutAt = Date.now();
  try {
    await eventually("a new primary", async () => (await drill.roles()).primary.name !== primary.name);
    await writers.goOn();
  } finally {
    await heal();
    await startOperator();
  }
  const successor = (await drill.settled()).primary;
  const commits = (await drill.exec(primary, "cat", "/tmp/acknowledged"))
    .trim()
    .split("\n")
    .map((line) => line.split("|"));
  const firstNewCommitAt = writers.acknowledged.find(({ at }) => at > cutAt + timing.aliveMs)?.at ?? 0;
  expect(commits.filter(([, at]) => Number(at) >= firstNewCommitAt)).toEqual([]);
  const kept = (await drill.exec(successor, "psql", "-d", "app", "-Atc", "SELECT id FROM inside")).split("\n");
  expect(kept).toEqual(expect.arrayContaining(commits.map(([id]) => id)));
  expect(await writers.lost()).toEqual([]);
});

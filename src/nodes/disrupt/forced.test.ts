import { afterAll, beforeAll, test } from "vitest";
import { NodeClaim } from "../../kinds/node-claim.ts";
import { moveAnnotations } from "../../kinds/node-move.ts";
import { PersistentVolume, PersistentVolumeClaim, Pod } from "../../kube/generated/core.ts";
import { conditionOf, eventually, observations } from "../observations.fixture.ts";
import { startScenarios } from "./scenarios.fixture.ts";

let cluster: Awaited<ReturnType<typeof startScenarios>>;
beforeAll(async () => {
  cluster = await startScenarios();
});
afterAll(() => cluster.stop());

test("past the pool's cap, a responder that never ends holds a deleted claim only by its volume", async ({
  expect,
}) => {
  const { client, script } = cluster;
  const { drainBlockedBy } = observations(() => client);
  const pool = await cluster.pool("endless", { disruption: { consolidateAfter: "Never", budgets: [{ nodes: "0" }] } });
  const name = await pool.withStore();
  const store = { name: "endless-1" };
  script.endless = () => ({ working: "nearly there" });
  await client.delete(NodeClaim, { name });
  await drainBlockedBy(name, "Handover");

  await pool.edit({ metadata: { annotations: { [moveAnnotations.handoverTimeout]: "1s" } } });
  await drainBlockedBy(name, "LocalVolume");
  expect((await client.get(Pod, store)).metadata.deletionTimestamp).toBeUndefined();

  await client.delete(PersistentVolumeClaim, store);
  const waiting = await eventually("the wait for the volume", async () =>
    conditionOf(await client.get(NodeClaim, { name }), "VolumesDetached"),
  );
  expect(waiting.message).toContain("PersistentVolume/endless-1");
  // No driver runs here to do this.
  await client.delete(PersistentVolume, store);
  await eventually("the node to go", async () => !(await client.get(NodeClaim, { name })));
  expect(await client.get(Pod, store)).toBeUndefined();
});

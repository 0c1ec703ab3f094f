import { afterAll, beforeAll, expect, test, vi } from "vitest";
import type { Client } from "../kube/client.ts";
import { ConfigMap } from "../kube/generated/core.ts";
import { startTestPlane, type TestPlane } from "../testing/control-plane.ts";
import { eventually } from "../testing/eventually.ts";
import { operator } from "./controller.ts";
import { crdOf } from "./crd.ts";
import { Handover, handoverTiming } from "./handover.ts";
import { install } from "./install.ts";
import { servedBy } from "./manifests.ts";
import { start } from "./operator.fixture.ts";
import { trueCondition } from "./resource.ts";
import { responder } from "./responder.ts";

let plane: TestPlane;
let client: Client;
beforeAll(async () => {
  plane = await startTestPlane({ controllers: false });
  client = plane.client;
  await install(client, [crdOf(Handover)]);
  Object.assign(handoverTiming, { beatMs: 1000 });
});
afterAll(() => plane?.stop());

const ask = (name, by = name) =>
  client.create(Handover, {
    metadata: { name },
    spec: { pod: { name, uid: "1" }, nodeName: "old", responder: by, reason: "Drifted" },
  });
const read = (name) => client.get(Handover, { name });
const reaches = (name, type) =>
  eventually(`${name} to be ${type}`, async () => {
    const handover = await read(name);
    return trueCondition(handover, type) && handover;
  });
const held = ({ status }) => status.conditions.filter(({ status }) => status === "True").map(({ type }) => type);

/** Asks for a copy, and is done once somebody has filled it. */
const copier = (name) =>
  responder(name, {
    writes: [ConfigMap],
    async respond({ metadata }, { get, create }) {
      const copy = get(ConfigMap, metadata.name) ?? (await create(ConfigMap, { metadata: { name: metadata.name } }));
      if (copy.data?.fault) return { refused: copy.data.fault, retryAfter: "1h" };
      return copy.data ? { completed: "copied" } : { working: "copying" };
    },
    async cleanUp(handover, { get, remove }) {
      const copy = get(ConfigMap, handover.metadata.name);
      if (copy && !trueCondition(handover, "Completed")) await remove(ConfigMap, copy);
    },
  });

test("a Handover is accepted, beats, survives a restart and stays completed; another's is left alone", async () => {
  const first = start(client, [copier("moved")]);
  await Promise.all([ask("moved"), ask("foreign", "somebody-else")]);
  const { status } = await reaches("moved", "Accepted");
  expect(status.message).toBe("copying");
  await eventually("a heartbeat", async () => (await read("moved")).status.heartbeat > status.heartbeat);

  await first.stop();
  await client.patch(ConfigMap, { name: "moved" }, { data: { rows: "1" } });
  start(client, [copier("moved")]);
  expect(held(await reaches("moved", "Completed"))).toEqual(["Completed"]);
  await client.delete(Handover, { name: "moved" });
  await eventually("the Handover to go", async () => !(await read("moved")));
  expect(await client.get(ConfigMap, { name: "moved" })).toBeDefined();
  const foreign = await read("foreign");
  expect([foreign.status, foreign.metadata.finalizers]).toEqual([undefined, undefined]);
});

test("a Handover that is cancelled while the responder is down is cleaned up after", async () => {
  const first = start(client, [copier("cancelled")]);
  await ask("cancelled");
  await reaches("cancelled", "Accepted");
  await first.stop();
  await client.delete(Handover, { name: "cancelled" });
  start(client, [copier("cancelled")]);
  await eventually("the Handover to go", async () => !(await read("cancelled")));
  expect(await client.get(ConfigMap, { name: "cancelled" })).toBeUndefined();
});

test("a refusal says why and when to ask again, is cleaned up after, and is final", async () => {
  start(client, [copier("refused")]);
  await ask("refused");
  await reaches("refused", "Accepted");
  await client.patch(ConfigMap, { name: "refused" }, { data: { fault: "no room" } });
  await reaches("refused", "Refused");
  await eventually("the copy to go", async () => !(await client.get(ConfigMap, { name: "refused" })));
  const handover = await read("refused");
  expect(held(handover)).toEqual(["Refused"]);
  expect(handover.status.message).toBe("no room");
  expect(Date.parse(handover.status.retryAfter) - Date.parse(handover.status.heartbeat)).toBe(3_600_000);
});

test("a slow step keeps the heartbeat going, and a failing one does not", async () => {
  let finish = (_answer) => undefined;
  const slow = new Promise((resolve) => {
    finish = resolve;
  });
  const failing = vi.fn(() => Promise.reject(new Error("broken")));
  start(client, [responder("slow", { respond: () => slow }), responder("failing", { respond: failing })]);
  await Promise.all([ask("slow"), ask("failing")]);
  await eventually("a heartbeat", async () => (await read("slow")).status?.heartbeat);
  finish({ completed: "done" });
  await reaches("slow", "Completed");
  expect(failing).toHaveBeenCalled();
  expect((await read("failing")).status).toBeUndefined();
});

test("an operator that answers or asks installs the Handover CRD, whatever else it serves", () => {
  expect(servedBy(operator("a", [copier("a")]))).toEqual([Handover]);
  expect(servedBy(operator("a", [copier("a")], { serves: [] }))).toEqual([Handover]);
  expect(servedBy(operator("a", [{ name: "asks", writes: [Handover] }], { serves: [Handover] }))).toEqual([Handover]);
});

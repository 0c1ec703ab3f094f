import { afterAll, beforeAll, expect, test } from "vitest";
import { NodeClaim } from "../../src/kinds/node-claim.ts";
import { moveAnnotations } from "../../src/kinds/node-move.ts";
import { Pod } from "../../src/kube/generated/core.ts";
import { namesOf, startScenarios } from "../../src/nodes/disrupt/scenarios.fixture.ts";
import { run } from "../../src/sdk/index.ts";
import { eventually } from "../../src/testing/eventually.ts";

/** The steps after which the operator has been killed in this test. Undefined while it is left alone. */
let killedAfter: Set<string> | undefined;
/** What must happen between a kill and the next start. */
let whileDown: (() => Promise<unknown>) | undefined;

/** Which step of a move a write is, if any. */
function stepOf({ method = "GET", path, body }) {
  const move = body?.status?.move;
  if (path.includes("/handovers") && !path.endsWith("/status")) {
    return { POST: "make the Handover", DELETE: "delete the Handover" }[method];
  }
  if (path.includes("/nodes/") && body?.spec?.taints && !body.metadata?.labels) {
    return body.spec.taints.length > 0 ? "taint" : "untaint";
  }
  if (!path.includes("/nodeclaims")) return undefined;
  if (move === null) return "forget the move";
  if (move) return move.handovers?.length > 0 ? "record the Handover" : `enter ${move.phase}`;
  if (body?.metadata?.annotations?.[moveAnnotations.replaces] === null) return "release the replacement";
  if (method === "DELETE") return body?.preconditions?.resourceVersion ? "commit" : "remove the replacement";
  return method === "POST" ? "launch the replacement" : undefined;
}

/** Kills the operator the first time that each step's write lands, before it hears the answer, and starts a new one. */
async function operate(make, { client, signal, log }) {
  const send = client.transport.text.bind(client.transport);
  let life = new AbortController();
  client.transport.text = async (call) => {
    const own = life;
    own.signal.throwIfAborted();
    const reply = await send(call);
    const step = stepOf(call);
    if (step && killedAfter?.has(step) === false) {
      killedAfter.add(step);
      own.abort();
    }
    own.signal.throwIfAborted();
    return reply;
  };
  signal.addEventListener("abort", () => life.abort());
  while (!signal.aborted) {
    life = new AbortController();
    await run(make(), { client, signal: life.signal, log });
    await whileDown?.();
  }
}

let cluster: Awaited<ReturnType<typeof startScenarios>>;
beforeAll(async () => {
  cluster = await startScenarios(operate);
});
afterAll(() => cluster.stop());

async function driftingStore(name) {
  killedAfter = whileDown = undefined;
  const pool = await cluster.pool(name, { disruption: { consolidateAfter: "Never" } });
  const old = await pool.withStore();
  await pool.atRest(1);
  killedAfter = new Set();
  await pool.drift();
  return { pool, old };
}

const killed = (step) => eventually(`a kill after "${step}"`, () => killedAfter.has(step), { timeoutMs: 300_000 });
const untilAsked = [
  "launch the replacement",
  "remove the replacement",
  "enter Replacing",
  "taint",
  "enter HandingOver",
  "make the Handover",
  "record the Handover",
];

test("with the requester killed after each of its writes, the move ends, on one Handover", async () => {
  const asked = new Set();
  cluster.script.moved = ({ metadata }) => void asked.add(metadata.uid);
  const { pool } = await driftingStore("moved");
  await killed("commit");
  await pool.atRest(1, ({ metadata }) => metadata.labels.edition === "new");
  expect([...killedAfter]).toEqual(expect.arrayContaining([...untilAsked, "commit", "release the replacement"]));
  expect(namesOf(await pool.running(1))).toEqual(["moved-2"]);
  expect(asked.size).toBe(1);
});

test("a Handover that was made just before a kill is awaited, though its pod has gone by the restart", async () => {
  const original = { name: "early-1" };
  cluster.script.early = (_, copy) => {
    if (copy?.status.phase !== "Running" || killedAfter.has("record the Handover")) return undefined;
    return cluster.client.delete(Pod, original).then(() => ({ working: "dropping the volume", again: 200 }));
  };
  const { pool } = await driftingStore("early");
  whileDown = () =>
    eventually("the pod to go", async () => {
      return !killedAfter.has("make the Handover") || !(await cluster.client.get(Pod, original));
    });
  const outcome = await eventually(
    "the move to end",
    () => ["enter Cancelling", "commit"].find((step) => killedAfter.has(step)),
    { timeoutMs: 300_000 },
  );
  expect(outcome).toBe("commit");
  await pool.atRest(1, ({ metadata }) => metadata.labels.edition === "new");
  expect(namesOf(await pool.running(1))).toEqual(["early-2"]);
});

test("with the requester killed after each of its writes, a refused move is undone", async () => {
  cluster.script.kept = (_, copy) => copy?.status.phase === "Running" && { refused: "no", retryAfter: "1h" };
  const { pool, old } = await driftingStore("kept");
  await killed("forget the move");
  expect(namesOf(await pool.atRest(1))).toEqual([old]);
  expect([...killedAfter]).toEqual(
    expect.arrayContaining([...untilAsked, "enter Cancelling", "delete the Handover", "untaint"]),
  );
  expect(namesOf(await pool.running(1))).toEqual(["kept-1"]);
});

test("a responder that never answers has its Handover cancelled", async () => {
  cluster.script.silent = () => {
    throw new Error("the responder is down");
  };
  const { pool, old } = await driftingStore("silent");
  await killed("forget the move");
  await pool.edit({ metadata: { annotations: { [moveAnnotations.paused]: "true" } } });
  // The operator is killed between this record and its Event.
  expect((await cluster.client.get(NodeClaim, { name: old })).status.setback.message).toContain("has said nothing");
  expect(namesOf(await pool.atRest(1))).toEqual([old]);
});

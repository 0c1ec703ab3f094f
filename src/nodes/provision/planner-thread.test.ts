import { expect, test } from "vitest";
import { plannerThread } from "./planner-thread.ts";

/** Stands in for a long plan: it blocks its thread until the snapshot's gate opens. */
const source = `
  import { parentPort } from "node:worker_threads";
  parentPort.on("message", ({ snapshot: { gate, fault } }) => {
    if (fault) throw new Error(fault);
    Atomics.wait(gate, 0, 0);
    parentPort.postMessage("planned");
  });`;
const newPlanner = () => plannerThread(new URL(`data:text/javascript,${encodeURIComponent(source)}`));
const newGate = (value = 0) => new Int32Array(new SharedArrayBuffer(4)).fill(value);
const never = new AbortController().signal;

test("timers, such as the Lease's, fire while a plan is being made", async () => {
  const gate = newGate();
  const planning = newPlanner()({ gate }, never);
  // notify() counts the threads that it woke, so this opens the gate only once the plan has begun.
  const timer = setInterval(() => Atomics.notify(gate, 0) > 0 && clearInterval(timer), 5);
  expect(await planning).toBe("planned");
});

test("a plan that fails or is given up does not spoil the next", async () => {
  const planner = newPlanner();
  await expect(planner({ fault: "no good" }, never)).rejects.toThrow("no good");
  await expect(planner({ gate: newGate() }, AbortSignal.abort())).rejects.toThrow(/abort/);
  expect(await planner({ gate: newGate(1) }, never)).toBe("planned");
});

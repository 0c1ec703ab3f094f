import { expect, test } from "vitest";
import { moveAnnotations, type Setback } from "../../kinds/node-move.ts";
import { pool } from "../../planner/cluster.fixture.ts";
import { ago, machine, met, moving, nowMs, small } from "./fleet.fixture.ts";
import { askAgainAtMs } from "./forced.ts";
import { answerOf, isPastHandoverCap } from "./handovers.ts";
import { nextMoveStep } from "./move-step.ts";
import { nextReleaseStep } from "./release.ts";
import { setbackFor } from "./setbacks.ts";
import { settingsOf } from "./settings.ts";

const settings = settingsOf(undefined, undefined);
const ready = { name: "new", state: "ready", sinceMs: 0 };
const volume = { rule: "LocalVolume", message: "a volume" };
const pdb = { rule: "DisruptionBudget", message: "a budget" };
const phase = (name, minutes = 1, reason = "Drifted") => ({ move: { reason, phase: name, since: ago(minutes) } });
const answer = (state, minutes = 0) => ({ answers: [{ state, message: state, atMs: nowMs - minutes * 60_000 }] });
const starting = (minutes) => ({
  replacements: [ready, { name: "slow", state: "starting", sinceMs: nowMs - minutes * 60_000 }],
});

test.each([
  ["all is done", {}, "commit"],
  ["the node has no taint", { taintedAtMs: undefined, unasked: 1 }, "taint"],
  ["the taint is a second old", { taintedAtMs: nowMs - 1000 }, "wait"],
  ["it is queued", phase("Queued", 129), "wait"],
  ["its turn never comes", phase("Queued", 131), "QueueTimedOut"],
  ["it has not been checked", { ...phase("Replacing"), unasked: 1 }, "wait"],
  ["it is never checked", phase("Replacing", 11), "NoRoom"],
  ["a replacement is starting", { ...starting(9), unasked: 1 }, "wait"],
  ["a replacement never starts", starting(11), "ReplacementFailed"],
  ["a replacement is gone", { replacements: [{ ...ready, state: "gone" }] }, "ReplacementFailed"],
  ["a pod offers a Handover", { unasked: 1, pins: [volume] }, "ask"],
  ["a Handover runs", { ...answer("Awaited"), pins: [volume] }, "wait"],
  ["a Handover outlasts the cap", { ...answer("Awaited"), ...phase("HandingOver", 121) }, "HandoverTimedOut"],
  ["a Handover is refused", answer("Refused"), "HandoverRefused"],
  ["a responder is silent", answer("Silent"), "HandoverSilent"],
  ["a Handover is deleted", answer("Deleted"), "HandoverDeleted"],
  ["a completed Handover's volume is still there", { ...answer("Completed"), pins: [volume] }, "wait"],
  ["that volume stays", { ...answer("Completed", 2), ...phase("HandingOver", 3), pins: [volume] }, "LocalVolume"],
  ["a volume has no offer", { pins: [pdb, volume] }, "LocalVolume"],
  ["a disruption budget is used up", { pins: [pdb] }, "wait"],
  ["that budget stays used up", { ...phase("HandingOver", 3), pins: [pdb] }, "DisruptionBudget"],
  ["a pod refuses disruption", { ...answer("Awaited"), pins: [{ rule: "DoNotDisrupt" }] }, "DoNotDisrupt"],
  ["an empty node gets a pod", { ...phase("HandingOver", 1, "Empty"), pods: ["default/a"] }, "PodArrived"],
  ["the drift is undone", { isDrifted: false }, "NoLongerDrifted"],
  ["disruption is paused", { settings: { ...settings, pausedBy: "the cluster" } }, "Paused"],
])("when %s", (_, facts, outcome) => {
  const usual = {
    ...phase("HandingOver"),
    settings,
    isDrifted: true,
    taintedAtMs: 0,
    replacements: [ready],
    pods: [],
    unasked: 0,
    answers: [],
    pins: [],
  };
  const step = nextMoveStep({ ...usual, ...facts }, nowMs);
  expect(step.hold?.reason ?? step.kind).toBe(outcome);
});

test.each([
  ["has a fresh heartbeat", { status: { heartbeat: ago(0.5) } }, "Awaited"],
  ["has an old heartbeat", { status: { heartbeat: ago(2) } }, "Silent"],
  ["has a heartbeat from the future", { status: { heartbeat: ago(-60) } }, "Silent"],
  ["was never answered", {}, "Silent"],
  ["is completed, however long ago", { status: { conditions: [met("Completed")] } }, "Completed"],
  [
    "is another object of that name",
    { metadata: { uid: "forged" }, status: { conditions: [met("Completed")] } },
    "Deleted",
  ],
  ["is being deleted", { metadata: { uid: "ours", deletionTimestamp: ago(0) } }, "Deleted"],
])("a Handover that %s", (_, more, state) => {
  const handover = { metadata: { uid: "ours", creationTimestamp: ago(5) }, spec: { responder: "db" }, ...more };
  expect(answerOf({ uid: "ours" }, handover, nowMs).state).toBe(state);
});

test("after a refusal a forced removal asks again when told to, or soon under a deadline", () => {
  const refused = { state: "Refused", atMs: 0, retryAtMs: 300_000 };
  expect([askAgainAtMs(refused, false), askAgainAtMs(refused, true)]).toEqual([300_000, 5000]);
});

test("the wait doubles with each setback, and a responder may set it up to an hour", () => {
  const waitMs = (hold, setback?) => {
    const { claim } = machine("a", small, [], { ...moving("Drifted", "Replacing"), setback });
    return Date.parse(setbackFor(claim, pool(), hold, nowMs).until) - nowMs;
  };
  const failed = { reason: "ReplacementFailed" };
  expect([waitMs(failed), waitMs(failed, { ...failed, count: 2 }), waitMs({ reason: "Paused" })]).toEqual([
    30_000, 120_000, 0,
  ]);
  expect([20_000, 1e12].map((ms) => waitMs({ reason: "HandoverRefused", untilMs: nowMs + ms }))).toEqual([
    20_000, 3_600_000,
  ]);
  const refused = { reason: "HandoverRefused", untilMs: nowMs + 120_000 };
  expect([1, 3, 20].map((count) => waitMs(refused, { ...refused, count }))).toEqual([120_000, 240_000, 3_600_000]);
});

test("setbacks of different kinds add up, and a blameless one neither counts nor clears them", () => {
  let setback: Setback | undefined;
  const waits = ["Paused", "NoRoom", "HandoverSilent", "PodArrived", "NoRoom"].map((reason) => {
    setback = setbackFor(machine("a", small, [], { setback }).claim, pool(), { reason }, nowMs);
    return (Date.parse(setback.until) - nowMs) / 1000;
  });
  expect(waits).toEqual([0, 30, 60, 0, 120]);
});

test("the pool's cap on Handovers counts from a claim's deletion", () => {
  const isPast = (deletionTimestamp, annotations = {}) => {
    const get = (_, name) => (name === "default" ? { metadata: { annotations } } : undefined);
    return isPastHandoverCap(machine("a", small, [], { metadata: { deletionTimestamp } }).claim, { get }, nowMs);
  };
  expect([isPast(undefined), isPast(ago(119)), isPast(ago(121))]).toEqual([false, false, true]);
  expect(isPast(ago(6), { [moveAnnotations.handoverTimeout]: "5m" })).toBe(true);
});

test.each([
  ["serves", { hasReplaced: true }, "keep"],
  ["still expects pods", { hasReplaced: true, isEmpty: true, isAwaited: true }, "wait"],
  ["got no pod", { hasReplaced: true, isEmpty: true }, "remove"],
  ["got no pod, in a fixed pool", { hasReplaced: true, isEmpty: true, isOfSizedPool: true }, "keep"],
  ["is empty after a rollback", { isEmpty: true, isOfSizedPool: true }, "remove"],
  ["is empty, but promised to another move", { isEmpty: true, isPromised: true }, "wait"],
  ["is empty, while a responder still cleans up", { isEmpty: true, isRetreating: true }, "wait"],
  ["is empty, and a responder never cleans up", { isEmpty: true, isRetreating: true, spareForMs: 121_000 }, "remove"],
  ["holds a copy after a rollback", {}, "wait"],
  ["goes on holding a pod after a rollback", { spareForMs: 121_000 }, "keep"],
  ["holds a pod, in a fixed pool that will try again", { spareForMs: 121_000, awaitsRetry: true }, "wait"],
])("a replacement that %s", (_, spare, step) => {
  expect(nextReleaseStep({ spareForMs: 0, ...spare })).toBe(step);
});

test("a time-out that cannot be read is named, and its default holds", () => {
  const odd = settingsOf({ metadata: { annotations: { [moveAnnotations.handoverTimeout]: "soon" } } }, undefined);
  expect(odd).toEqual({ ...settings, faults: [expect.stringContaining("amarre.dev/handover-timeout")] });
});

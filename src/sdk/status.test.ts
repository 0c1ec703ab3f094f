import { expect, test } from "vitest";
import type { Report } from "./controller.ts";
import { statusPatch } from "./status.ts";

const ready = {
  type: "Ready",
  status: "True",
  reason: "Up",
  message: "",
  lastTransitionTime: "2026-01-01T00:00:00Z",
  observedGeneration: 1,
};
const theirs = { ...ready, type: "Theirs" };
const current = { phase: "Up", sizes: { a: 1, b: 2 }, names: ["x", "y"], conditions: [ready, theirs] };
const patch = (report: Report, generation = 1) =>
  statusPatch(current, report, generation, new Date("2026-02-02T00:00:00.789Z"));

test("a report of what is already there asks for no write", () => {
  const status = { sizes: { b: 2, a: 1, c: undefined }, absent: undefined };
  expect(patch({ status, conditions: { Ready: { status: true, reason: "Up" }, Absent: null } })).toBeUndefined();
});

test("a field is replaced whole, undefined removes it, and the rest is untouched", () => {
  expect(patch({ status: { sizes: { a: 1, c: 0 }, names: ["x"], phase: undefined } })).toEqual({
    sizes: { b: null, c: 0 },
    names: ["x"],
    phase: null,
  });
});

test("a condition's time moves only when its status does, and others' conditions stay", () => {
  expect(patch({ conditions: { Ready: { status: true, reason: "Fine" } } }, 2)).toEqual({
    conditions: [{ ...ready, reason: "Fine", observedGeneration: 2 }, theirs],
  });
  expect(patch({ conditions: { Ready: { status: "Unknown", reason: "Up" } } })).toEqual({
    conditions: [{ ...ready, status: "Unknown", lastTransitionTime: "2026-02-02T00:00:00Z" }, theirs],
  });
});

test("null removes a condition, and undefined leaves it", () => {
  expect(patch({ conditions: { Ready: null, Theirs: undefined } })).toEqual({ conditions: [theirs] });
  expect(patch({ conditions: { Ready: null, Theirs: null } })).toEqual({ conditions: null });
});

test("a message is cut to what the API server takes", () => {
  const long = { status: false, reason: "Down", message: "x".repeat(40_000) };
  expect(patch({ conditions: { Ready: long } })).toHaveProperty("conditions.0.message.length", 32_768);
});

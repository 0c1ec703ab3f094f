import { expect, test } from "vitest";
import { emptySteps } from "./empty-nodes.ts";

const node = (fields = {}) => ({
  open: true,
  deleting: false,
  ready: true,
  removable: true,
  removableForMs: 60_000,
  ...fields,
});
const kinds = (nodes, disruption = {}) =>
  emptySteps({ consolidateAfter: "0s", budgets: [{ nodes: "100%" }], ...disruption }, nodes, 0).map(({ kind }) => kind);

test("an empty node is recorded, left a while, tainted, left again, and only then removed", () => {
  const stages = [
    { removableForMs: undefined },
    { removableForMs: 9000 },
    {},
    { taintedForMs: 500 },
    { taintedForMs: 2000 },
  ];
  expect(stages.flatMap((stage) => kinds([node(stage)]))).toEqual(["mark", "wait", "taint", "wait", "remove"]);
});

test("a pod that binds after the taint calls the removal off", () => {
  expect(kinds([node({ removable: false, taintedForMs: 5000 })])).toEqual(["untaint"]);
  expect(kinds([node({ removable: false })])).toEqual(["unmark"]);
});

test("a taint that somebody else put on a busy node stays", () => {
  expect(kinds([node({ removable: false, removableForMs: undefined, taintedForMs: 5000 })])).toEqual([]);
});

test("consolidateAfter delays the removal, and Never forbids it", () => {
  expect(kinds([node()], { consolidateAfter: "2m" })).toEqual(["wait"]);
  expect(kinds([node({ removableForMs: undefined })], { consolidateAfter: "Never" })).toEqual([]);
});

test("nodes that are tainted, going or not Ready use up the budget", () => {
  const budgets = [{ nodes: "2" }];
  expect(kinds([node(), node(), node()], { budgets })).toEqual(["taint", "taint", "wait"]);
  expect(kinds([node(), node({ deleting: true, taintedForMs: 0 }), node({ taintedForMs: 0 })], { budgets })).toEqual([
    "wait",
    "wait",
  ]);
  const busyAndDown = node({ ready: false, removable: false, removableForMs: undefined });
  expect(kinds([node(), node(), busyAndDown], { budgets })).toEqual(["taint", "wait"]);
});

test("an empty node that is not Ready does not block its own removal, but a budget of none does", () => {
  expect(kinds([node({ ready: false })], { budgets: [{ nodes: "1" }] })).toEqual(["taint"]);
  expect(kinds([node({ ready: false })], { budgets: [{ nodes: "0" }] })).toEqual(["wait"]);
});

test("neither do two of them, nor a deleted node that its volume holds back", () => {
  const budgets = [{ nodes: "1" }];
  expect(kinds([node(), node({ ready: false }), node({ ready: false })], { budgets })).toEqual([
    "wait",
    "taint",
    "wait",
  ]);
  expect(kinds([node(), node({ deleting: true, removable: false })], { budgets })).toEqual(["taint"]);
});

test("a node that is still being handed its pods is left alone", () => {
  expect(kinds([node({ open: false })])).toEqual([]);
});

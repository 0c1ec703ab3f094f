import { expect, test } from "vitest";
import { surplusOf } from "./surplus.ts";

const node = (name, more = {}) => ({
  name,
  zone: "a",
  createdMs: 0,
  ready: true,
  leaving: false,
  pods: 1,
  slow: false,
  pinned: false,
  ...more,
});
const names = (nodes, count) => surplusOf(nodes, count).map(({ name }) => name);

test("nodes go in the order of what it costs to lose them, and one that holds an only copy never does", () => {
  const nodes = [
    node("pinned", { pinned: true, ready: false }),
    node("slow", { slow: true, ready: false }),
    node("busy", { pods: 9 }),
    node("old"),
    node("new", { createdMs: 1 }),
    node("drifted", { leaving: true, pods: 20 }),
    node("starting", { ready: false, pods: 30 }),
  ];
  expect(names(nodes, 7)).toEqual(["starting", "drifted", "new", "old", "busy", "slow"]);
});

test("the zones stay even", () => {
  const nodes = ["a1", "a2", "a3", "b1", "b2", "c1"].map((name) =>
    node(name, { zone: name[0], pods: name === "c1" ? 0 : 1 }),
  );
  expect(
    names(nodes, 3)
      .map((name) => name[0])
      .sort(),
  ).toEqual(["a", "a", "b"]);
});

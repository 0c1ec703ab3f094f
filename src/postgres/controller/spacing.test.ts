import { expect, test } from "vitest";
import { Spacing } from "./spacing.ts";

test("primaries that leave one node take turns, and those of other nodes do not wait for them", () => {
  const spacing = new Spacing();
  const waits = (nowMs) =>
    ["a", "a", "b"].map((node, cluster) => spacing.remainingMs(`cluster-${cluster}`, node, nowMs));
  expect([waits(0), waits(2000), waits(7000)]).toEqual([
    [2000, 7000, 2000],
    [0, 5000, 0],
    [0, 0, 0],
  ]);
  expect(spacing.remainingMs("cluster-0", "c", 7000)).toBe(2000);
});

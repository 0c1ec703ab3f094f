import { expect, test } from "vitest";
import { firstAuthority } from "../protocol/authority.ts";
import { timing } from "../protocol/timing.ts";
import { Lulls } from "./lulls.ts";

const calm = { ...firstAuthority("a", "a", 1), epoch: 2 };
const handingOver = { ...calm, successor: "b", election: { planned: true, seals: {} } };

test("a switchover has one lull, which outlasts its election and ends whatever that does", () => {
  const lulls = new Lulls();
  expect(lulls.remainingMs("one", handingOver, 0)).toBe(timing.lullMs);
  expect(lulls.remainingMs("one", calm, 100)).toBe(timing.lullMs - 100);
  expect(lulls.remainingMs("another", calm, 100)).toBe(0);
  expect(lulls.remainingMs("one", handingOver, timing.lullMs)).toBe(0);
  expect(lulls.remainingMs("one", { ...handingOver, epoch: 3 }, 5000)).toBe(timing.lullMs);
});

test("a failover has none, and neither has a switchover that is only asked for", () => {
  const lulls = new Lulls();
  expect(lulls.remainingMs("one", { ...handingOver, election: { planned: false, seals: {} } }, 0)).toBe(0);
  expect(lulls.remainingMs("one", { ...calm, successor: "b" }, 0)).toBe(0);
});

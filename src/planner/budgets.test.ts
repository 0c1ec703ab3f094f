import { expect, test } from "vitest";
import { allowedDisruptions } from "./budgets.ts";

const now = new Date("2026-03-02T12:00:00Z");
const ten = { nodes: 10, disrupting: 0 };
const allowed = (budgets: Parameters<typeof allowedDisruptions>[0], state = ten) =>
  allowedDisruptions(budgets, state, "Empty", now.getTime());

test("the strictest for the reason wins, percentages round up, and leaving nodes use it up", () => {
  expect(allowed([{ nodes: "25%" }, { nodes: "5" }, { nodes: "0", reasons: ["Drifted"] }])).toBe(3);
  expect(allowed([{ nodes: "25%" }], { nodes: 10, disrupting: 2 })).toBe(1);
  expect(allowed([])).toBe(10);
});

test.for([
  ["0 9 * * mon", "3h1m", 0],
  ["0 9 * * mon", "3h", 10],
  ["0 12 * * *", "1m", 0],
  ["0 9 * * tue", "8h", 10],
  ["@daily", "13h", 0],
  ["0 99 * * *", "1m", 0],
] as const)("at noon UTC on a Monday, a freeze at %s for %s allows %i", ([schedule, duration, count]) =>
  expect(allowed([{ nodes: "0", schedule, duration }])).toBe(count),
);

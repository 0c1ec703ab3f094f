import { expect, it } from "vitest";
import { runSchedule } from "../../src/postgres/protocol/schedule.fixture.ts";

it("10,000 schedules of faults lose no acknowledged commit, and each healed Cluster recovers", () => {
  const outcomes = Array.from({ length: 10_000 }, (_, index) => runSchedule(1001 + index));
  expect(outcomes.filter(({ lost, recovered }) => lost > 0 || !recovered)).toEqual([]);
});

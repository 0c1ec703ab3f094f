import { expect, test } from "vitest";
import { durationMs } from "./duration.ts";

test.each([
  ["500ms", 500],
  ["0s", 0],
  ["1.5s", 1500],
  ["1h30m", 5_400_000],
  ["1m5ms", 60_005],
])("%s is %d ms", (duration, ms) => {
  expect(durationMs(duration)).toBe(ms);
});

test.each(["", "10", "1d", "-1s", "1 s", "s", "Never"])("%j is not a duration", (text) => {
  expect(() => durationMs(text)).toThrow(`${JSON.stringify(text)} is not a duration`);
});

import { expect, test } from "vitest";
import { NoRoom } from "../machines.ts";
import { memoryGuard } from "./memory.ts";

test("nodes launched at once cannot all count on the same free memory", () => {
  let nowMs = 0;
  const admit = memoryGuard(
    () => 2 ** 30,
    () => nowMs,
  );
  for (let node = 0; node < 3; node++) admit();
  expect(admit).toThrow(NoRoom);
  nowMs += 30_000;
  expect(admit).not.toThrow();
});

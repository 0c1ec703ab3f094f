import { expect, test } from "vitest";
import { eventually } from "./eventually.ts";

test("errors and empty results mean not yet", async () => {
  const answers = [() => JSON.parse("{"), () => undefined, () => 0, () => "here"];
  expect(await eventually("an answer", () => answers.shift()?.())).toBe("here");
});

test.each([
  [() => false, "the check returned false"],
  [() => Promise.reject(new Error("2 of 3 are ready")), "2 of 3 are ready"],
  [() => new Promise(() => undefined), "the check never returned"],
])("a time-out tells what was awaited and what was seen last (%#)", async (check, last) => {
  await expect(eventually("the pods", check, { timeoutMs: 30 })).rejects.toThrow(`waited 0.03 s for the pods: ${last}`);
});

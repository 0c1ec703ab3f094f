import { expect, test } from "vitest";
import { repairAfterAnnotation } from "../../kinds/node-labels.ts";
import { patienceOf } from "./patience.ts";
import { repairSteps } from "./repair.ts";

const down = { unreadyForMs: 1000, leaving: false };
const kinds = (size, ...unready) => {
  const ready = Array.from({ length: size - unready.length }, () => ({ unreadyForMs: undefined, leaving: false }));
  return repairSteps([...unready, ...ready], 1000).map(({ kind }) => kind);
};

test("a fifth of a pool, rounded up, may be repaired at once", () => {
  expect(kinds(1, down)).toEqual(["replace"]);
  expect(kinds(10, down, down)).toEqual(["replace", "replace"]);
  expect(kinds(10, down, down, down)).toEqual(["brake", "brake", "brake"]);
});

test("nodes that have only just gone down, or are leaving, count towards the brake", () => {
  expect(kinds(5, down, { ...down, unreadyForMs: 1 })).toEqual(["brake", "wait"]);
  expect(kinds(5, down, { ...down, leaving: true })).toEqual(["brake"]);
});

test.each(["never", "10", "0s", ""])("repair-after %j repairs nothing, and says so", (value) => {
  const { repairAfter, warnings } = patienceOf({ metadata: { annotations: { [repairAfterAnnotation]: value } } });
  expect(repairAfter).toBeUndefined();
  expect(warnings.join()).toContain(repairAfterAnnotation);
});

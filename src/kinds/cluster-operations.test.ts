import { expect, it } from "vitest";
import { fenceWarning, operationAnnotations } from "./cluster-operations.ts";

const fencing = (...names: string[]) => ({
  metadata: { annotations: { [operationAnnotations.fencedInstances]: JSON.stringify(names) } },
});

it("a fence is warned of a name that is no instance's, when that is added", () => {
  const instances = ["base-1", "base-2"];
  expect(fenceWarning(fencing("base-1", "2"), fencing(), instances)).toMatch(/names \["2"\], but .*"base-2"/);
  expect(fenceWarning(fencing("base-1", "2"), fencing("2"), instances)).toBeUndefined();
  expect(fenceWarning(fencing("*"), undefined, [])).toBeUndefined();
});

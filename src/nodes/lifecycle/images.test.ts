import { expect, test } from "vitest";
import { kubeletVersionFor } from "./images.ts";

test.each([
  [undefined, "1.34"],
  ["1.33", "1.33"],
  ["v1.33.4", "1.33.4"],
  ["1.35", "1.34"],
  ["2.0", "1.34"],
  ["1.31", "1.31"],
  ["1.4", { problem: expect.stringContaining("too far behind") }],
  ["latest", { problem: expect.stringContaining("amarre.dev/kubernetes-version is not a version") }],
])("under a control plane of 1.34.3, the pin %s gives %j", (pin, expected) => {
  expect(kubeletVersionFor(pin, "1.34.3")).toEqual(expected);
});

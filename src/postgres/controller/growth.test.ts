import { expect, it } from "vitest";
import { isTight } from "../agent/disks.ts";
import { growthOf } from "./growth.ts";

const gibibyte = 2 ** 30;
const grows = (limit: string | undefined, held = "2Gi", asked = held, annotations = {}, totalBytes = 1.9 * gibibyte) =>
  growthOf(
    { metadata: { annotations: { "amarre.dev/storage-limit": limit } } },
    "storage",
    {
      metadata: { name: "base-1", annotations },
      spec: { resources: { requests: { storage: asked } } },
      status: { capacity: { storage: held } },
    },
    totalBytes,
  );

it("a tight volume grows by half, up to the limit, and only with one", () => {
  expect([grows("10Gi"), grows("2560Mi")]).toEqual([{ toBytes: 3 * gibibyte }, { toBytes: 2.5 * gibibyte }]);
  expect([grows("2Gi"), grows(undefined)]).toMatchObject([{ reason: "AtLimit" }, { reason: "NearlyFull" }]);
});

it("one report raises a claim once, and a folder of a larger disk never", () => {
  expect(grows("10Gi", "2Gi", "3Gi")).toMatchObject({ reason: "Growing" });
  expect(grows("10Gi", "3Gi", "3Gi", { "amarre.dev/grown-from": "1000" }, 1000)).toMatchObject({ reason: "Growing" });
  expect(grows("10Gi", "2Gi", "2Gi", {}, 100 * gibibyte)).toBeUndefined();
});

it("a volume is tight when nearly full, or when half full and filling fast", () => {
  const tight = (frees: number[], was = false) =>
    isTight(
      frees.map((freeBytes, index) => ({ atMs: index * 10_000, totalBytes: 1000, freeBytes })),
      was,
    );
  expect([tight([190]), tight([250]), tight([250], true)]).toEqual([true, false, true]);
  expect([tight([500, 450]), tight([460, 450]), tight([900, 600])]).toEqual([true, false, false]);
});

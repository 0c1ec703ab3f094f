import { expect } from "vitest";
import { runChaos } from "../chaos.fixture.ts";
import { Drill } from "../drill.fixture.ts";
import { test } from "./cluster.fixture.ts";

test("no acknowledged row is lost to a short run of mixed faults", async ({ client, lab, namespace }) => {
  const drill = new Drill(lab, client, { namespace, name: "chaos" });
  const kinds = ["power cut", "partition", "PostgreSQL killed", "switchover", "operator restart"] as const;
  const plan = {
    seed: 1,
    faults: kinds.length,
    kinds,
    instances: 2,
    lastsMs: [5000, 5000],
    tell: console.info,
  } as const;
  const { promotions, lost } = await runChaos(drill, plan);
  expect(lost).toEqual({ "chaos-1": 0, "chaos-2": 0 });
  expect(promotions).toBeGreaterThan(0);
});

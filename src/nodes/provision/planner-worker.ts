import { parentPort } from "node:worker_threads";
import { type PlanOptions, plan } from "../../planner/plan.ts";
import type { Snapshot } from "../../planner/snapshot.ts";

parentPort?.on("message", ({ snapshot, options }: { snapshot: Snapshot; options: PlanOptions }) =>
  parentPort?.postMessage(plan(snapshot, options)),
);

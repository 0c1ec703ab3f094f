import { parentPort } from "node:worker_threads";
import { plan } from "../../planner/plan.ts";
import type { Snapshot } from "../../planner/snapshot.ts";

parentPort?.on("message", (snapshot: Snapshot) => parentPort?.postMessage(plan(snapshot, { mode: "provision" })));

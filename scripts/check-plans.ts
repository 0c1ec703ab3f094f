// Checks the built `amarre plan` against material that is kept outside the repository: npm run check:plans -- [FOLDER]
import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, relative } from "node:path";
import { objection, runPlan, workloadsIn } from "../bench/plan-run.ts";
import type { PlanDocument } from "../src/cli/plan/document.ts";

const shared = process.argv[2] ?? "../shared";
const scratch = mkdtempSync(join(tmpdir(), "amarre-check-"));
const planFile = join(scratch, "plan.json");

/** It tolerates every taint, so any pool that can launch at all has a place for it. */
const probe = {
  apiVersion: "v1",
  kind: "Pod",
  metadata: { name: "probe" },
  spec: {
    tolerations: [{ operator: "Exists" }],
    containers: [{ name: "main", resources: { requests: { cpu: "500m", memory: "1Gi" } } }],
  },
};

function report(file: string, passed: boolean, detail: string): void {
  console.log(`${passed ? "ok  " : "FAIL"} ${relative(shared, file)}: ${detail}`);
  if (!passed) process.exitCode = 1;
}

const lastPlan = (): PlanDocument => JSON.parse(readFileSync(planFile, "utf8"));

function checkWorkload(workload: string): void {
  const { exitCode, stderr } = runPlan(workload, planFile);
  const fault =
    exitCode === 0 ? objection(join(shared, "tools/check-plan"), workload, planFile) : `exit ${exitCode}: ${stderr}`;
  report(workload, fault === undefined, fault ?? `valid, ${lastPlan().hourlyCost.after} USD an hour`);
}

function checkManifest(manifest: string): void {
  const input = join(scratch, "input.yaml");
  writeFileSync(input, `${readFileSync(manifest, "utf8")}\n---\n${JSON.stringify(probe)}\n`);
  const { exitCode, stderr } = runPlan(input, planFile);
  if (exitCode === 0) {
    const { launch, assumedNodePool } = lastPlan();
    report(manifest, launch.length === 1 && assumedNodePool === null, `plans a ${launch[0]?.instanceType}`);
    return;
  }
  const refusal = /^error: .+:\d+: (\w+\/\S+: spec\.\S+: .+)$/m.exec(stderr)?.[1];
  if (exitCode === 1 && refusal) report(manifest, true, `refused: ${refusal}`);
  else report(manifest, false, `exit ${exitCode}: ${exitCode === 2 ? lastPlan().unschedulable[0]?.reason : stderr}`);
}

try {
  workloadsIn(join(shared, "workloads")).forEach(checkWorkload);
  const manifests = readdirSync(join(shared, "manifests"), { recursive: true, encoding: "utf8" })
    .map((name) => join(shared, "manifests", name))
    .filter((path) => path.endsWith(".yaml") && /^kind: NodePool\s*$/m.test(readFileSync(path, "utf8")));
  if (manifests.length === 0) throw new Error(`${shared}/manifests has no NodePool`);
  manifests.sort().forEach(checkManifest);
} finally {
  rmSync(scratch, { recursive: true });
}

import { spawnSync } from "node:child_process";
import { closeSync, openSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { packagePath } from "../src/image/package-root.ts";

export interface Run {
  readonly exitCode: number | null;
  readonly stderr: string;
  readonly seconds: number;
  /** On all threads. Unlike `seconds`, it changes little on a busy machine. */
  readonly cpuSeconds: number;
  readonly peakMiB: number;
}

const reportUsage = `import { writeSync } from "node:fs";
process.on("exit", () => writeSync(3, JSON.stringify(process.resourceUsage())));`;

/** Runs the built `amarre plan` as a user would, and measures the whole process. The plan is written to `planFile`. */
export function runPlan(input: string, planFile: string): Run {
  const command = [packagePath("dist/cli/amarre.js"), "plan", "-f", input, "-o", "json"];
  const output = openSync(planFile, "w");
  const started = performance.now();
  const child = spawnSync(
    process.execPath,
    ["--import", `data:text/javascript,${encodeURIComponent(reportUsage)}`, ...command],
    {
      stdio: ["ignore", output, "pipe", "pipe"],
      encoding: "utf8",
    },
  );
  const seconds = (performance.now() - started) / 1000;
  closeSync(output);
  if (child.error) throw child.error;
  const { maxRSS, userCPUTime, systemCPUTime }: NodeJS.ResourceUsage = JSON.parse(child.output[3] || "{}");
  const cpuSeconds = (userCPUTime + systemCPUTime) / 1e6;
  return { exitCode: child.status, stderr: child.stderr, seconds, cpuSeconds, peakMiB: maxRSS / 1024 };
}

/** What the independent checker holds against a plan, if anything. */
export function objection(checker: string, workload: string, planFile: string): string | undefined {
  const { status, stderr, error } = spawnSync(checker, [workload, planFile], { encoding: "utf8" });
  if (error) throw new Error(`${checker}: ${error.message}`);
  return status === 0 ? undefined : (stderr.trim().split("\n").at(-1) ?? "");
}

export function workloadsIn(folder: string): string[] {
  const names = readdirSync(folder).filter((name) => name.endsWith(".json") && name !== "costs.json");
  if (names.length === 0) throw new Error(`${folder} has no workloads`);
  return names.sort().map((name) => join(folder, name));
}

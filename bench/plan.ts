// npm run bench:plan -- [FOLDER] [--only PATTERN] [--runs 3] [--checker PATH] [--keep FOLDER]
import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { availableParallelism, cpus, loadavg, tmpdir } from "node:os";
import { basename, join } from "node:path";
import { parseArgs } from "node:util";
import type { PlanDocument } from "../src/cli/plan/document.ts";
import { fiveParts, runningCluster, services } from "./plan-inputs.ts";
import { objection, runPlan, workloadsIn } from "./plan-run.ts";

interface Case {
  readonly name: string;
  readonly file: () => string;
  /** Whether the checker knows all the rules in it. */
  readonly checked: boolean;
  readonly targets: (pods: number) => { readonly seconds?: number; readonly MiB?: number };
}

const { values: flags, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    only: { type: "string", default: "" },
    runs: { type: "string", default: "3" },
    checker: { type: "string", default: "../shared/tools/check-plan" },
    keep: { type: "string" },
  },
});
const folder = positionals[0] ?? "../shared/workloads";
if (positionals[0] && !existsSync(folder)) throw new Error(`${folder}: no such folder`);
const scratch = flags.keep ?? mkdtempSync(join(tmpdir(), "amarre-bench-"));
mkdirSync(scratch, { recursive: true });

const costsFile = join(folder, "costs.json");
const references: Record<string, { reached: number; bound: number } | undefined> = existsSync(costsFile)
  ? JSON.parse(readFileSync(costsFile, "utf8"))
  : {};
const secondsOf = new Map<string, number>();

const bySize: Case["targets"] = (pods) => (pods <= 20_000 ? { seconds: pods <= 2000 ? 1.5 : 5, MiB: 512 } : {});
const generated = (name: string, items: () => object[], checked: boolean, targets: Case["targets"]): Case => {
  const file = () => {
    writeFileSync(join(scratch, `${name}.json`), JSON.stringify({ apiVersion: "v1", kind: "List", items: items() }));
    return join(scratch, `${name}.json`);
  };
  return { name, file, checked, targets };
};
const twelveTimes: Case["targets"] = () => {
  const tenth = secondsOf.get("services-20000");
  return { seconds: tenth && 12 * tenth };
};
const cases: readonly Case[] = [
  ...(existsSync(folder) ? workloadsIn(folder) : []).map((path) => ({
    name: basename(path, ".json"),
    file: () => path,
    checked: true,
    targets: bySize,
  })),
  generated("services-20000", () => services(20_000), true, bySize),
  generated("services-200000", () => services(200_000), true, twelveTimes),
  generated(
    "five-parts-20000",
    () => fiveParts(20_000),
    false,
    () => ({ seconds: 5 }),
  ),
  generated(
    "repack-1000",
    () => runningCluster(1000, 20_000),
    false,
    () => ({ seconds: 10 }),
  ),
].filter(({ name }) => new RegExp(flags.only).test(name));
if (cases.length === 0) throw new Error(`--only ${flags.only} matches no workload`);

function printRow(name: string, ...cells: readonly string[]): void {
  const result = cells.at(-1);
  console.log([name.padEnd(17), ...cells.slice(0, -1).map((cell) => cell.padStart(9)), ` ${result}`].join(" "));
}

function measure({ name, file, checked, targets }: Case): boolean {
  const [input, planFile] = [file(), join(scratch, `${name}.plan.json`)];
  const runs = Array.from({ length: Number(flags.runs) }, () => runPlan(input, planFile)).sort(
    (a, b) => a.seconds - b.seconds,
  );
  const median = runs[Math.floor(runs.length / 2)];
  const failed = runs.find(({ exitCode }) => exitCode !== 0 && exitCode !== 2);
  if (!median || failed) {
    printRow(name, `failed: ${failed?.stderr.trim() ?? "--runs must be at least 1"}`);
    return false;
  }
  const { seconds } = median;
  const peakMiB = Math.max(...runs.map((run) => run.peakMiB));
  const { launch, keep, unschedulable, hourlyCost }: PlanDocument = JSON.parse(readFileSync(planFile, "utf8"));
  const { before, after, lowerBound } = hourlyCost;
  const nodes = [...launch, ...keep];
  const pods = nodes.reduce((sum, node) => sum + node.pods.length, unschedulable.length);
  const [target, reference] = [targets(pods), references[name]];
  const checking = checked && existsSync(flags.checker);
  secondsOf.set(name, seconds);

  const misses = [
    checking && objection(flags.checker, input, planFile),
    unschedulable.length > 0 && `${unschedulable.length} pods have no place`,
    lowerBound > after + 1e-6 && "the bound is above the cost",
    // The reference is rounded to three decimals.
    reference && after > reference.reached + 0.0005 && `over the reference cost of ${reference.reached}`,
    before > 0 && after >= before && "no saving",
    target.seconds && seconds > target.seconds && `over ${target.seconds.toFixed(1)} s`,
    target.MiB && peakMiB >= target.MiB && `over ${target.MiB} MiB`,
  ].filter(Boolean);
  const remarks = [checking ? "checked" : "not checked", ...(before > 0 ? [`was ${before.toFixed(3)}`] : [])];
  printRow(
    name,
    ...[pods, nodes.length].map(String),
    ...[after, lowerBound, after / lowerBound].map((figure) => figure.toFixed(3)),
    ...(reference ? [after / reference.reached, after / reference.bound].map((ratio) => ratio.toFixed(3)) : ["-", "-"]),
    seconds.toFixed(2),
    median.cpuSeconds.toFixed(2),
    peakMiB.toFixed(0),
    misses.length > 0 ? `MISSED: ${misses.join("; ")}` : `ok (${remarks.join(", ")})`,
  );
  return misses.length === 0;
}

console.log(
  `Node ${process.version}, ${availableParallelism()} x ${cpus()[0]?.model}, load ${loadavg()[0]?.toFixed(1)}`,
);
console.log(`Whole process, median time and highest peak of ${flags.runs} runs; costs in USD an hour.`);
if (!existsSync(folder)) console.log(`${folder} is absent, so only the generated workloads run.`);
printRow(
  "workload",
  "pods",
  "nodes",
  "cost",
  "bound",
  "/bound",
  "/reached",
  "/ref.bound",
  "seconds",
  "cpu",
  "MiB",
  "result",
);
try {
  if (cases.map(measure).includes(false)) process.exitCode = 1;
} finally {
  if (!flags.keep) rmSync(scratch, { recursive: true });
}

// Backups beside Barman's tools, and inside a small pod: npm run bench:backup -- [--only speed|memory] [--scale N]
import { parseArgs } from "node:util";
import { measureMemory } from "./backup/memory.ts";
import { measureSpeed } from "./backup/speed.ts";
import { printMachine } from "./lab.ts";

const { values } = parseArgs({ options: { only: { type: "string" }, scale: { type: "string", default: "137" } } });
const parts = { speed: measureSpeed, memory: measureMemory };

printMachine();
for (const [name, measure] of Object.entries(parts)) {
  if ((values.only ?? name) === name && !(await measure(Number(values.scale)))) process.exitCode = 1;
}

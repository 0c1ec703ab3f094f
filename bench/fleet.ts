// How a large fleet is launched, consolidated and held: npm run bench:fleet -- [--pods N] [--nodes N] [--only PART]
// Each part has a simulated cluster of its own, in which the nodes operator is a process of this host.
import { parseArgs } from "node:util";
import { consolidation } from "./fleet/consolidation.ts";
import { memory } from "./fleet/memory.ts";
import { onCluster, printMachine } from "./lab.ts";

const { values: flags } = parseArgs({
  options: {
    pods: { type: "string", default: "5000" },
    nodes: { type: "string", default: "1000" },
    only: { type: "string" },
  },
});
const parts = [
  { name: "consolidation", measure: consolidation, size: Number(flags.pods) },
  { name: "memory", measure: memory, size: Number(flags.nodes) },
].filter(({ name }) => name === (flags.only ?? name));
if (parts.length === 0) throw new Error("--only: expected consolidation or memory");
if (parts.some(({ size }) => !Number.isInteger(size) || size < 2)) throw new Error("--pods and --nodes are counts");

printMachine();
for (const { measure, size } of parts) {
  await onCluster(["--simulated"], async (cluster) => {
    if (!(await measure(cluster, size))) process.exitCode = 1;
  });
}

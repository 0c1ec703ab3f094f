// Whether any acknowledged row is lost to mixed faults on real nodes: npm run chaos -- --help
import { randomInt } from "node:crypto";
import { Command } from "commander";
import { runChaos } from "../test/chaos.fixture.ts";
import { positive, withDrill } from "./drill.ts";

const options = new Command("npm run chaos --")
  .option("--seed <number>", "decides the faults, their targets and how long they last (default: random)", positive)
  .option("--faults <count>", "how many", positive, 50)
  .option("--instances <count>", "the Cluster's size", positive, 3)
  .parse()
  .opts<{ seed?: number; faults: number; instances: number }>();
const { seed = randomInt(1, 10 ** 6), faults, instances } = options;

console.log(`Seed ${seed}`);
await withDrill("chaos", async (drill) => {
  const plan = { seed, faults, instances, lastsMs: [0, 9000], tell: console.log } as const;
  const { acknowledged, promotions, lost } = await runChaos(drill, plan);
  console.log(`${faults} faults, ${promotions} promotions, ${acknowledged} acknowledged rows`);
  for (const [name, count] of Object.entries(lost)) console.log(`${name} lacks ${count} of them`);
  if (Object.values(lost).some((count) => count > 0)) throw new Error("acknowledged rows were lost");
});

/** `npm start`: a database on nodes launched for it, in the embedded cluster. */
import { spawnSync } from "node:child_process";
import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline/promises";
import { parseArgs } from "node:util";
import { findExecutable } from "../control-plane/program.ts";
import { findHome, type Home, isRoot } from "../lab/home.ts";
import { whyNoRealNodes } from "../lab/node/obstacle.ts";
import { isAlive } from "../lab/process-identity.ts";
import { readState } from "../lab/state.ts";
import { up } from "../lab/up.ts";
import { exitOnError } from "./exit.ts";
import { example, tour } from "./quickstart/tour.ts";

await exitOnError(async () => {
  const { values } = parseArgs({ options: { simulated: { type: "boolean" } } });
  if (process.platform !== "linux") return showPlan();
  const home = findHome();
  const state = await readState(home);
  const existing = state?.removing ? undefined : state;
  let simulated = values.simulated ?? existing?.simulated ?? false;
  // A cluster that was started with sudo can be used without it.
  const usable = !simulated && !isRoot() && isAlive(existing?.supervisor);
  const obstacle = !simulated && !usable && (await whyNoRealNodes(home.root));
  if (obstacle) {
    if (!isRoot() && (await agreesToSudo())) return runAsRoot(home);
    if (!existing) console.error(`Using simulated nodes, on which no container runs: ${obstacle}`);
    simulated = !existing;
  }
  if (!usable) await up(home, { simulated, egress: !simulated && existing?.egress, onProgress: console.error });
  await tour(home, simulated);
});

async function showPlan(): Promise<void> {
  console.log(
    "The embedded cluster needs Linux. These are the nodes that it would launch for examples/quickstart.yaml:\n",
  );
  const { printPlan } = await import("./plan/print.ts");
  await printPlan({ filename: [example()], output: "table" });
  const machine = process.platform === "win32" ? "wsl --install" : "brew install lima && limactl start default && lima";
  console.log(`\nTo run it, get a Linux machine:\n  ${machine}`);
  console.log("There, install Node.js, clone Amarre onto that machine's own disk, and run: npm ci && npm start");
}

async function agreesToSudo(): Promise<boolean> {
  if (!process.stdin.isTTY || !process.stderr.isTTY || !findExecutable("sudo")) return false;
  const terminal = createInterface({ input: process.stdin, output: process.stderr });
  terminal.on("SIGINT", () => process.exit(130));
  const ended = new Promise<string>((resolve) => terminal.once("close", () => resolve("no")));
  const question = "Real nodes need root. Use sudo? Otherwise nodes are simulated, and no container runs. [Y/n] ";
  const answer = await Promise.race([terminal.question(question).catch(() => "no"), ended]);
  terminal.close();
  return /^(y|yes|)$/i.test(answer.trim());
}

/** sudo drops the environment. Proxies may hold passwords, so they go by name rather than on the command line. */
function runAsRoot(home: Home): void {
  const wanted = /^((https?|no)_proxy|npm_command|SSL_CERT_FILE|NODE_EXTRA_CA_CERTS|CONDARC|(AMARRE|CONDA|MAMBA)_.*)$/i;
  const kept = Object.keys(process.env).filter((name) => wanted.test(name));
  const preserve = kept.length > 0 ? [`--preserve-env=${kept.join(",")}`] : [];
  const variables = [`PATH=${process.env.PATH}`, `AMARRE_HOME=${home.root}`];
  const mirrors = join(homedir(), ".condarc");
  if (!process.env.CONDARC && existsSync(mirrors)) variables.push(`CONDARC=${mirrors}`);
  const command = ["env", ...variables, process.execPath, ...process.argv.slice(1)];
  const { error, status } = spawnSync("sudo", ["--set-home", ...preserve, ...command], { stdio: "inherit" });
  if (error) throw error;
  process.exitCode = status ?? 1;
}

import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { availableParallelism, cpus, loadavg } from "node:os";
import { packagePath } from "../src/image/package-root.ts";
import { Client } from "../src/kube/client.ts";
import { type Home, homeAt } from "../src/lab/home.ts";

export interface BenchCluster {
  readonly client: Client;
  readonly home: Home;
  amarre(args: readonly string[], input?: string): string;
}

export function printMachine(): void {
  console.log(
    `Node ${process.version}, ${availableParallelism()} x ${cpus()[0]?.model}, load ${loadavg()[0]?.toFixed(1)}`,
  );
}

/** Measures on an embedded cluster of its own, which is removed afterwards. */
export async function onCluster(
  upFlags: readonly string[],
  measure: (cluster: BenchCluster) => Promise<void>,
): Promise<void> {
  const home = homeAt(mkdtempSync("/var/tmp/amarre-bench-"));
  const env = { ...process.env, AMARRE_HOME: home.root };
  const amarre = (args: readonly string[], input?: string): string =>
    execFileSync(process.execPath, [packagePath("dist/cli/amarre.js"), ...args], {
      env,
      input,
      encoding: "utf8",
      maxBuffer: 2 ** 28,
      stdio: "pipe",
    });
  try {
    amarre(["up", ...upFlags]);
    const client = await Client.connect({ kubeconfig: home.kubeconfig });
    await measure({ client, home, amarre });
  } finally {
    amarre(["down"]);
    rmSync(home.root, { recursive: true, force: true });
  }
}

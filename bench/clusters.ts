// What does the PostgreSQL operator need for many Clusters? npm run bench:clusters -- [--clusters 100] [--quiet 120]
// It runs as its own process, held to 500m of CPU, on simulated nodes whose pods get stand-in agents.
import { setMaxListeners } from "node:events";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";
import { Cluster } from "../src/kinds/cluster.ts";
import { clusterLabels, clusterPhases } from "../src/kinds/cluster-names.ts";
import { LocalNodeClass } from "../src/kinds/local-node-class.ts";
import { NodePool } from "../src/kinds/node-pool.ts";
import type { Client } from "../src/kube/client.ts";
import { Pod } from "../src/kube/generated/core.ts";
import { watch } from "../src/kube/watch.ts";
import { eventually } from "../src/testing/eventually.ts";
import { MeteredProcess } from "./clusters/metered-process.ts";
import { StandIn } from "./clusters/stand-in.ts";
import { onCluster, printMachine } from "./lab.ts";

const { values: flags } = parseArgs({
  options: { clusters: { type: "string", default: "100" }, quiet: { type: "string", default: "120" } },
});
const [count, quietSeconds] = [Number(flags.clusters), Number(flags.quiet)];
if (!(Number.isInteger(count) && count > 0 && quietSeconds > 0))
  throw new Error("--clusters and --quiet take positive numbers");
const instances = 3;
const limits = { millicpu: 500, mib: 256 };
/** For the last Events and reports to land. */
const settleMs = 15_000;

/** Starts a stand-in for each instance's pod that runs. */
async function playAgents(client: Client, signal: AbortSignal): Promise<void> {
  const [started, byCluster] = [new Set<string>(), new Map<string, Set<StandIn>>()];
  for await (const event of watch(client, Pod, { labelSelector: `${clusterLabels.podRole}=instance`, signal })) {
    for (const pod of event.type === "listed" ? event.objects : event.type === "changed" ? [event.object] : []) {
      if (!pod.status?.podIP || started.has(pod.metadata.uid)) continue;
      const cluster = pod.metadata.labels?.[clusterLabels.cluster] ?? "";
      const fellows = byCluster.get(cluster) ?? new Set();
      byCluster.set(cluster, fellows);
      started.add(pod.metadata.uid);
      new StandIn(client, pod, fellows).run(signal).catch((error: unknown) => console.error(error));
    }
  }
}

/** The API server's count of writes by anybody, no-ops included. Leases and the nodes' own status are heartbeats. */
async function writesSoFar(client: Client): Promise<Map<string, number>> {
  const writes = new Map<string, number>();
  for (const line of (await client.transport.text({ path: "/metrics" })).split("\n")) {
    const label = (name: string): string => new RegExp(`[{,]${name}="([^"]*)"`).exec(line)?.[1] ?? "";
    if (!line.startsWith("apiserver_request_total{") || ["GET", "LIST", "WATCH"].includes(label("verb"))) continue;
    const target = [label("resource"), label("subresource")].filter(Boolean).join("/");
    if (target === "leases" || target === "nodes/status") continue;
    const key = `${label("verb")} ${target}`;
    writes.set(key, (writes.get(key) ?? 0) + Number(line.split(" ").at(-1)));
  }
  if (writes.size === 0) throw new Error("the API server's metrics show no write at all");
  return writes;
}

async function allHealthy(client: Client): Promise<true> {
  const unwell = (await client.list(Cluster)).filter(({ status }) => status?.phase !== clusterPhases.healthy);
  const [first] = unwell;
  if (!first) return true;
  // A list of them all is costly.
  await sleep(2000);
  throw new Error(`${unwell.length} are not healthy, such as ${first.metadata.name}: ${first.status?.phaseReason}`);
}

async function createAll(client: Client): Promise<void> {
  const nodeClassRef = { group: "amarre.dev", kind: LocalNodeClass.kind, name: "default" };
  const requirements = [{ key: "karpenter.sh/capacity-type", operator: "In", values: ["on-demand"] }] as const;
  await client.create(LocalNodeClass, { metadata: { name: "default" }, spec: {} });
  await client.create(NodePool, {
    metadata: { name: "default" },
    spec: { template: { spec: { nodeClassRef, requirements } }, disruption: { consolidateAfter: "Never" } },
  });
  for (let index = 0; index < count; index++) {
    await client.create(Cluster, { metadata: { name: `db${index}` }, spec: { instances, storage: { size: "1Gi" } } });
  }
}

printMachine();
await onCluster(["--simulated"], async ({ client, home }) => {
  const operator = MeteredProcess.withKubeconfig(
    join(home.controlPlane, "pki", "amarre-postgres.kubeconfig"),
    limits.millicpu,
  );
  const ending = new AbortController();
  setMaxListeners(0, ending.signal);
  async function phase(what: string, work: () => Promise<unknown>): Promise<void> {
    const [startedAt, cpuMs] = [performance.now(), operator.cpuMs];
    await Promise.race([work(), operator.held]);
    const seconds = (performance.now() - startedAt) / 1000;
    const memory = `${operator.mib("VmRSS")} MiB resident, ${operator.mib("RssAnon")} of it anonymous`;
    console.log(
      `${what}: ${seconds.toFixed(0)} s, ${((operator.cpuMs - cpuMs) / seconds).toFixed(0)}m of CPU, ${memory}`,
    );
  }
  try {
    void playAgents(client, ending.signal);
    await phase(`until ${count} Clusters of ${instances} are healthy`, async () => {
      await createAll(client);
      await eventually("every Cluster", () => allHealthy(client), { timeoutMs: 900_000 });
    });
    await Promise.race([sleep(settleMs), operator.held]);
    const before = await writesSoFar(client);
    await phase("while nothing changes", () => sleep(quietSeconds * 1000));
    const writes = [...(await writesSoFar(client))].map(([key, total]) => ({
      key,
      more: total - (before.get(key) ?? 0),
    }));
    const [made, peakMib] = [writes.filter(({ more }) => more > 0), operator.mib("VmHWM")];
    await allHealthy(client);
    console.log(`writes meanwhile: ${made.map(({ key, more }) => `${more} ${key}`).join(", ") || 0} (target 0)`);
    console.log(`peak memory: ${peakMib} MiB resident (target ${limits.mib})`);
    if (made.length > 0 || peakMib > limits.mib) process.exitCode = 1;
  } finally {
    ending.abort();
    operator.release();
    await operator.held;
  }
});
// The stand-ins' watches on their records have no end.
process.exit();

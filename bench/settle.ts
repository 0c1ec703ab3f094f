// Is a plan's cost what a cluster really pays? npm run bench:settle -- [LIST.json] [--no-steering] [--pools-first]
// The pods are made first and the pools last, so the operator sees the same input as `amarre plan`.
// With --pools-first the pods arrive while nodes are launched, as they would in a rollout.
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";
import type { PlanDocument } from "../src/cli/plan/document.ts";
import { claimAnnotations, NodeClaim, plannedPodsOf } from "../src/kinds/node-claim.ts";
import { steeringAnnotation } from "../src/kinds/node-labels.ts";
import { NodePool } from "../src/kinds/node-pool.ts";
import { Pod } from "../src/kube/generated/core.ts";
import { isKind, type KubeObject } from "../src/kube/kind.ts";
import { isResident, needsNode } from "../src/nodes/pods.ts";
import { Informer } from "../src/sdk/informer.ts";
import { install } from "../src/sdk/install.ts";
import { createLogger } from "../src/sdk/log.ts";
import { eventually } from "../src/testing/eventually.ts";
import { onCluster, printMachine } from "./lab.ts";
import { services } from "./plan-inputs.ts";

const { values: flags, positionals } = parseArgs({
  allowPositionals: true,
  options: { "no-steering": { type: "boolean" }, "pools-first": { type: "boolean" } },
});
const [workload] = positionals;
const list = workload
  ? readFileSync(workload, "utf8")
  : JSON.stringify({ apiVersion: "v1", kind: "List", items: services(2000) });
const { items }: { items: KubeObject[] } = JSON.parse(list);
const annotations = flags["no-steering"] ? { [steeringAnnotation]: "off" } : undefined;
const pools = items
  .filter((item) => isKind(item, NodePool))
  .map((pool) => ({ ...pool, metadata: { ...pool.metadata, annotations } }));
const others = items.filter((item) => !isKind(item, NodePool));
const target = 1.03;
/** Longer than it takes for an empty node to go, and for a stranded pod to be planned again. */
const stillMs = 30_000;

printMachine();
await onCluster(["--simulated"], async ({ client, amarre }) => {
  const plan: PlanDocument = JSON.parse(amarre(["plan", "-f", "-", "-o", "json"], list));
  const wanted = plan.launch.flatMap(({ pods }) => pods).length;
  const ending = new AbortController();
  const informer = new Informer(Pod);
  const watching = informer.run(client, ending.signal, createLogger("bench"));
  const pods = (): Pod[] => informer.store.list().filter((pod) => isKind(pod, Pod));
  const own = (): Pod[] => pods().filter((pod) => !isResident(pod) && pod.metadata.namespace !== "amarre-system");
  const until = (what: string, check: () => boolean) => eventually(what, check, { timeoutMs: 600_000 });

  try {
    if (!flags["pools-first"]) {
      await install(client, others);
      await until("every pod to wait for a node", () => own().filter(needsNode).length === wanted);
    }
    const startedMs = performance.now();
    await install(client, flags["pools-first"] ? [...pools, ...others] : pools);
    await until("every pod to run", () => own().filter(({ status }) => status?.phase === "Running").length === wanted);
    const seconds = (performance.now() - startedMs) / 1000;

    let claims = await client.list(NodeClaim);
    for (
      let before = "";
      before !== claims.map(({ metadata }) => metadata.uid).join() || claims.some(plannedPodsOf);
    ) {
      before = claims.map(({ metadata }) => metadata.uid).join();
      await sleep(stillMs);
      claims = await client.list(NodeClaim);
    }
    const cost = claims.reduce(
      (sum, { metadata }) => sum + Number(metadata.annotations?.[claimAnnotations.hourlyPrice]),
      0,
    );
    const ratio = cost / plan.hourlyCost.after;
    const pending = pods().filter(({ spec }) => !spec?.nodeName).length;
    console.log(`planned  ${plan.launch.length} nodes, ${plan.hourlyCost.after.toFixed(3)} USD an hour`);
    console.log(
      `settled  ${claims.length} nodes, ${cost.toFixed(3)} USD an hour: ${ratio.toFixed(3)} x the plan (target ${target})`,
    );
    console.log(`${wanted} pods ran after ${seconds.toFixed(0)} s; ${pending} pods have no node, DaemonSets' included`);
    if (!(ratio <= target) || pending > 0) process.exitCode = 1;
  } finally {
    ending.abort();
    await watching;
  }
});

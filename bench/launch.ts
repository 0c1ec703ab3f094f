// How long a real node takes from its NodeClaim to Ready: npm run bench:launch -- [NODES]
import { NodeClaim } from "../src/kinds/node-claim.ts";
import { nodeLabels } from "../src/kinds/node-labels.ts";
import { NodePool } from "../src/kinds/node-pool.ts";
import { Deployment } from "../src/kube/generated/apps.ts";
import { watch } from "../src/kube/watch.ts";
import { trueCondition } from "../src/sdk/resource.ts";
import { onCluster, printMachine } from "./lab.ts";

const nodes = Number(process.argv[2] ?? 3);
const targetSeconds = 10;

printMachine();
await onCluster([], async ({ client }) => {
  const nodeClassRef = { group: "amarre.dev", kind: "LocalNodeClass", name: "default" };
  const requirements = [{ key: nodeLabels.instanceType, operator: "In", values: ["m5.large"] }] as const;
  await client.create(NodePool, {
    metadata: { name: "bench" },
    spec: { template: { spec: { nodeClassRef, requirements } } },
  });
  const labels = { app: "bench" };
  const containers = [{ name: "main", image: "registry.k8s.io/pause:3.10", resources: { requests: { cpu: "1500m" } } }];
  const spec = {
    replicas: nodes,
    selector: { matchLabels: labels },
    template: { metadata: { labels }, spec: { containers } },
  };

  const createdAtMs = new Map<string, number>();
  const seconds = new Map<string, number>();
  for await (const event of watch(client, NodeClaim, { signal: AbortSignal.timeout(180_000) })) {
    if (event.type === "listed") await client.apply(Deployment, { metadata: { name: "bench" }, spec });
    if (event.type !== "changed") continue;
    const { name } = event.object.metadata;
    const sinceMs = createdAtMs.get(name) ?? performance.now();
    createdAtMs.set(name, sinceMs);
    if (trueCondition(event.object, "Ready") && !seconds.has(name))
      seconds.set(name, (performance.now() - sinceMs) / 1000);
    if (seconds.size === nodes) break;
  }
  const times = [...seconds.values()];
  console.log(
    `${times.length} of ${nodes} nodes launched together were Ready after ${times.map((time) => time.toFixed(1)).join(", ")} s (target ${targetSeconds})`,
  );
  if (times.length < nodes || times.some((time) => time > targetSeconds)) process.exitCode = 1;
});

/** Applies the quickstart's manifests, follows what comes of them, and shows the result. */
import { join } from "node:path";
import { run } from "../../control-plane/run.ts";
import { packagePath } from "../../image/package-root.ts";
import { Cluster } from "../../kinds/cluster.ts";
import { clusterLabels, clusterPhases } from "../../kinds/cluster-names.ts";
import { claimAnnotations, NodeClaim } from "../../kinds/node-claim.ts";
import { nodeLabels } from "../../kinds/node-labels.ts";
import { Client } from "../../kube/client.ts";
import { messageOf } from "../../kube/errors.ts";
import { Pod } from "../../kube/generated/core.ts";
import { asTyped, type Home, needsSudo } from "../../lab/home.ts";
import { waitFor } from "../../lab/wait.ts";
import { columns, priceCells } from "../plan/text.ts";

export const example = (): string => packagePath("examples", "quickstart.yaml");
const database = { namespace: "default", name: "quickstart" };
const timeoutMs = 4 * 60_000;

interface Scene {
  readonly cluster: Cluster | undefined;
  readonly claims: readonly NodeClaim[];
  readonly pods: readonly Pod[];
}

export async function tour(home: Home, simulated: boolean): Promise<void> {
  // Named outright, so that the user's own context can never be the one that is changed.
  const target = ["--kubeconfig", home.kubeconfig, "--cache-dir", "", "--namespace", database.namespace];
  const kubectl = (...args: string[]) => run(join(home.bin, "kubectl"), [...target, ...args]);
  console.error("Applying examples/quickstart.yaml");
  console.error((await kubectl("apply", "-f", example())).trimEnd().replace(/^/gm, "  "));

  const scene = await follow(await Client.connect({ kubeconfig: home.kubeconfig }), simulated).catch((error) => {
    const look = `eval "$(${asTyped(home, "env")})"; kubectl describe cluster ${database.name}; kubectl get events`;
    throw new Error(`${messageOf(error)}. See why with: ${look}`, { cause: error });
  });
  console.log(`\n${nodeTable(scene).join("\n")}\n`);
  const primary = scene.cluster?.status?.currentPrimary ?? `${database.name}-1`;
  if (simulated) {
    console.log("These nodes are simulated: no container runs, so there is no database to query.\n");
  } else {
    const query = `SELECT current_setting('server_version') AS postgresql, application_name AS replica, state, sync_state
FROM pg_stat_replication`;
    console.log(`On the primary, ${primary}:\n${query};`);
    console.log(await kubectl("exec", primary, "-c", "postgres", "--", "psql", "-d", "app", "-c", query));
  }
  console.log(nextSteps(home, simulated, primary).join("\n"));
}

/** Prints each change until the database is up. With simulated nodes, that is as far as its pods having nodes. */
async function follow(client: Client, simulated: boolean): Promise<Scene> {
  const said = new Map<string, string>();
  const tell = (subject: string, state: string | undefined) => {
    if (state && said.get(subject) !== state) console.error(`${subject}: ${state}`);
    if (state) said.set(subject, state);
  };
  const look = async (): Promise<Scene | false> => {
    const labelSelector = `${clusterLabels.cluster}=${database.name}`;
    const [cluster, claims, pods] = await Promise.all([
      client.get(Cluster, database),
      client.list(NodeClaim),
      client.list(Pod, { namespace: database.namespace, labelSelector }),
    ]);
    for (const claim of claims) {
      const type = claim.metadata.labels?.[nodeLabels.instanceType];
      tell(`Node ${claim.metadata.name}`, isReady(claim) ? "Ready" : `launching a ${type}`);
    }
    tell(`Cluster ${database.name}`, cluster?.status?.phase);
    const placed = pods.length > 0 && pods.every(isReady) && claims.every(isReady);
    const healthy = cluster?.status?.phase === clusterPhases.healthy && pods.length === cluster.spec.instances;
    return placed && (simulated || healthy) && { cluster, claims, pods };
  };
  return waitFor(`the Cluster ${database.name} to be healthy`, look, timeoutMs);
}

function isReady({ status }: NodeClaim | Pod): boolean {
  return status?.conditions?.some(({ type, status }) => type === "Ready" && status === "True") ?? false;
}

function nodeTable({ claims, pods }: Scene): string[] {
  const priceOf = ({ metadata }: NodeClaim) => Number(metadata.annotations?.[claimAnnotations.hourlyPrice] ?? 0);
  const rows = claims.map((claim) => {
    const name = claim.status?.nodeName ?? claim.metadata.name;
    const labels = [nodeLabels.instanceType, nodeLabels.zone].map((key) => claim.metadata.labels?.[key] ?? "-");
    const held = pods.filter(({ spec }) => spec?.nodeName === name).map(({ metadata }) => metadata.name);
    return [name, ...labels, held.join(",") || "-", ...priceCells(priceOf(claim))];
  });
  const total = claims.reduce((sum, claim) => sum + priceOf(claim), 0);
  return [
    "Nodes, with what they would cost on EC2 (here they are free):",
    ...columns([
      ["NAME", "TYPE", "ZONE", "INSTANCES", "USD/HOUR", "USD/MONTH"],
      ...rows,
      ["total", "", "", "", ...priceCells(total)],
    ]),
  ];
}

function nextSteps(home: Home, simulated: boolean, primary: string): string[] {
  const psql = simulated ? [] : [`kubectl exec -it ${primary} -c postgres -- psql -d app`];
  const commands = [
    `eval "$(${asTyped(home, "env")})"`,
    "kubectl get cluster,nodeclaims,pods",
    ...psql,
    "kubectl create deployment web --image registry.k8s.io/pause:3.10 --replicas 20",
  ];
  return [
    "The cluster is still running. Next:",
    ...commands.map((command) => `  ${command}`),
    "To remove it, with its data:",
    `  ${asTyped(home, "down", { sudo: needsSudo(simulated) })}`,
  ];
}

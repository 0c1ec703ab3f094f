import { Cluster } from "../../kinds/cluster.ts";
import { certificateSecrets } from "../../kinds/cluster-access.ts";
import { clusterNames } from "../../kinds/cluster-names.ts";
import { isPaused } from "../../kinds/cluster-operations.ts";
import { instanceSelector } from "../../kinds/cluster-shape.ts";
import { messageOf } from "../../kube/errors.ts";
import { ConfigMap, Secret } from "../../kube/generated/core.ts";
import { type Context, controller, type Stored } from "../../sdk/index.ts";
import { kept } from "../controller/kinds.ts";
import { metadataFor } from "../controller/objects.ts";
import { encode } from "../protocol/wire.ts";
import { isMonitored, keepPodMonitor, podMonitorRule } from "./pod-monitor.ts";
import { type Query, queriesSecretOf } from "./query.ts";
import { longestFileBytes, parseQueryFile } from "./query-file.ts";
import { monitoringOf } from "./settings.ts";

/** Gathers a Cluster's custom queries for its agents, and keeps its PodMonitor. */
export const monitoring = controller(Cluster, {
  name: "monitoring",
  owns: [kept(Secret)],
  rules: [podMonitorRule, { apiGroups: [""], resources: ["configmaps"], verbs: ["get"] }],
  filter: (cluster) => !isPaused(cluster) && (cluster.spec.monitoring !== undefined || isMonitored(cluster)),
  async reconcile(cluster, context) {
    const { name } = cluster.metadata;
    const custom = monitoringOf(cluster)?.custom ?? false;
    const { queries, faults } = await gatherQueries(cluster, context);
    const metadata = metadataFor(cluster, queriesSecretOf(name));
    if (custom || context.get(Secret, metadata.name)) {
      const data = { queries: Buffer.from(encode({ version: 1, queries })).toString("base64") };
      await context.apply(Secret, { metadata, data });
    }
    const target = {
      selector: instanceSelector(name),
      labels: metadata.labels,
      caSecret: certificateSecrets(cluster).serverCASecret,
      serverName: clusterNames(name).readWrite,
    };
    const podMonitor = await keepPodMonitor(cluster, target, context);
    const Monitored =
      faults.length > 0
        ? { status: false, reason: "QueriesRefused", message: faults.join("; ") }
        : (podMonitor ?? (custom ? { status: true, reason: "Configured" } : null));
    if (Monitored?.status === false) context.event(Monitored.reason, Monitored.message ?? "", { warning: true });
    // Watching the user's ConfigMaps and Secrets would mean caching everybody's.
    return { conditions: { Monitored }, again: custom ? "30s" : podMonitor ? "5m" : undefined };
  },
});

/** A faulty file is left out, and the others still count. */
async function gatherQueries(
  { metadata, spec }: Stored<Cluster>,
  { client, signal }: Pick<Context, "client" | "signal">,
) {
  const sources = [
    ...(spec.monitoring?.customQueriesConfigMap ?? []).map((source) => ({ ...source, kind: ConfigMap })),
    ...(spec.monitoring?.customQueriesSecret ?? []).map((source) => ({ ...source, kind: Secret })),
  ];
  const queries: Query[] = [];
  const faults: string[] = [];
  for (const { kind, name, key } of sources) {
    const object = await client.get(kind, { namespace: metadata.namespace, name }, { signal });
    const text = object?.data?.[key];
    try {
      if (typeof text !== "string") throw new Error("it does not exist");
      const found = parseQueryFile(kind === Secret ? Buffer.from(text, "base64").toString() : text);
      if (encode([...queries, ...found]).length > 2 * longestFileBytes) {
        throw new Error(`with it, the Cluster's queries exceed ${longestFileBytes / 512} KiB`);
      }
      queries.push(...found);
    } catch (error) {
      faults.push(`the key ${key} of the ${kind.kind} ${name} is left out: ${messageOf(error)}`);
    }
  }
  return { queries, faults };
}

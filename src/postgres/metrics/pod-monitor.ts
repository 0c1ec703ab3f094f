import type { Pooler } from "../../kinds/pooler.ts";
import { controllerOf } from "../../kube/kind.ts";
import type { Labels } from "../../kube/selector.ts";
import type { ConditionUpdate, Context, Kind, KubeObject, Stored } from "../../sdk/index.ts";
import { digestOf } from "../controller/digest.ts";

/** Prometheus Operator may not be installed, so this kind cannot be watched. */
const PodMonitor: Kind<KubeObject, Pick<KubeObject, "metadata"> & { readonly spec: object }> = {
  apiVersion: "monitoring.coreos.com/v1",
  kind: "PodMonitor",
  plural: "podmonitors",
  namespaced: true,
};
const digestAnnotation = "amarre.dev/digest";

export const podMonitorRule = {
  apiGroups: ["monitoring.coreos.com"],
  resources: [PodMonitor.plural],
  verbs: ["get", "create", "patch", "delete"],
};

export interface Target {
  readonly selector: Labels;
  /** Of the PodMonitor itself, by which a Prometheus may select it. */
  readonly labels: Labels;
  /** What checks the pods' certificate. */
  readonly caSecret: string;
  readonly serverName: string;
}

export interface Scraped extends Stored {
  readonly spec: Pick<Pooler["spec"], "monitoring">;
  readonly status?: { readonly conditions?: readonly { readonly type: string }[] };
}

export const isMonitored = ({ status }: Scraped): boolean =>
  status?.conditions?.some(({ type }) => type === "Monitored") ?? false;

/** Makes, updates or removes the owner's PodMonitor. Gives the condition `Monitored`, if one is asked for. */
export async function keepPodMonitor(
  owner: Scraped,
  target: Target,
  { client, signal }: Pick<Context, "client" | "signal">,
): Promise<ConditionUpdate | null> {
  const { monitoring } = owner.spec;
  if (!monitoring?.enablePodMonitor && !isMonitored(owner)) return null;
  const { name, namespace, uid } = owner.metadata;
  const existing = await client.get(PodMonitor, { name, namespace }, { signal });
  const ours = existing && controllerOf(existing.metadata)?.uid === uid;
  if (!monitoring?.enablePodMonitor) {
    if (ours) await client.delete(PodMonitor, existing.metadata, { uid: existing.metadata.uid, signal });
    return null;
  }
  const refused = (message: string): ConditionUpdate => ({ status: false, reason: "NoPodMonitor", message });
  if (existing && !ours) return refused(`the PodMonitor ${name} exists and was not made for this ${owner.kind}`);
  if (!existing && !(await client.discover(PodMonitor.apiVersion, PodMonitor.kind, { signal }))) {
    return refused("enablePodMonitor has no effect until Prometheus Operator is installed");
  }
  const tlsConfig = { ca: { secret: { name: target.caSecret, key: "ca.crt" } }, serverName: target.serverName };
  const endpoint = {
    port: "metrics",
    metricRelabelings: monitoring.podMonitorMetricRelabelings,
    relabelings: monitoring.podMonitorRelabelings,
    ...(monitoring.tls?.enabled && { scheme: "https", tlsConfig }),
  };
  const spec = { selector: { matchLabels: target.selector }, podMetricsEndpoints: [endpoint] };
  const digest = digestOf({ spec, labels: target.labels });
  if (existing?.metadata.annotations?.[digestAnnotation] !== digest) {
    const ownerReferences = [{ apiVersion: owner.apiVersion, kind: owner.kind, name, uid, controller: true }];
    const metadata = {
      name,
      namespace,
      labels: target.labels,
      annotations: { [digestAnnotation]: digest },
      ownerReferences,
    };
    await client.apply(PodMonitor, { metadata, spec }, { signal });
  }
  return { status: true, reason: "Configured" };
}

import type { Cluster } from "../../kinds/cluster.ts";
import { Node, type Pod } from "../../kube/generated/core.ts";
import type { SiteReader } from "../handover/sites.ts";
import type { Policy, Settings } from "../protocol/settings.ts";

/** Adds which standbys may acknowledge a commit. The agents cannot read nodes, so they are told each failure domain. */
export function withAcknowledgers(
  settings: Settings,
  { spec }: Cluster,
  pods: readonly Pod[],
  reader: Pick<SiteReader, "get">,
): Settings {
  const { synchronous, syncReplicaElectionConstraint: older } = spec.postgresql ?? {};
  const { method, maxStandbyNamesFromCluster, podFailureDomainKeys, nodeFailureDomainKeys } = synchronous ?? {};
  const keys =
    podFailureDomainKeys ?? nodeFailureDomainKeys ?? (older?.enabled ? older.nodeLabelsAntiAffinity : []) ?? [];
  const labelled = (pod: Pod) =>
    podFailureDomainKeys ? pod : pod.spec?.nodeName ? reader.get(Node, pod.spec.nodeName) : undefined;
  const domainOf = (pod: Pod) => {
    const values = keys.flatMap((key) => labelled(pod)?.metadata.labels?.[key] ?? []);
    return values.length === keys.length ? [[pod.metadata.name, values] as const] : [];
  };
  const inOrder = pods.toSorted((one, other) => one.metadata.name.localeCompare(other.metadata.name));
  const policy: Policy = {
    ...settings.policy,
    first: method === "first" || undefined,
    mostCounted: maxStandbyNamesFromCluster,
    domains: keys.length > 0 ? Object.fromEntries(inOrder.flatMap(domainOf)) : undefined,
  };
  return { ...settings, policy };
}

import { Cluster } from "../kinds/cluster.ts";
import { clusterLabels, clusterNames } from "../kinds/cluster-names.ts";
import type { Client } from "../kube/client.ts";
import { ConfigMap, Pod } from "../kube/generated/core.ts";
import type { ObjectKey } from "../kube/kind.ts";
import { reportOf } from "./controller/observed.ts";
import { counted, parseAuthority, roleOf } from "./protocol/authority.ts";

export type Overview = Awaited<ReturnType<typeof readOverview>>;

/** A Cluster as its record and its agents describe it, which is true even while the operator is down. */
export async function readOverview(client: Client, { name, namespace = client.namespace }: ObjectKey) {
  const [cluster, object, pods] = await Promise.all([
    client.get(Cluster, { namespace, name }),
    client.get(ConfigMap, { namespace, name: clusterNames(name).authority }),
    client.list(Pod, { namespace, labelSelector: `${clusterLabels.cluster}=${name},${clusterLabels.instanceName}` }),
  ]);
  if (!cluster) throw new Error(`there is no Cluster ${name} in namespace ${namespace}`);
  if (!object?.data?.authority) {
    throw new Error(
      `Cluster ${name} has no authority record: ${cluster.status?.phaseReason ?? "is the operator running?"}`,
    );
  }
  const record = parseAuthority(object.data.authority);
  const instances = Object.entries(record.members).map(([id, member]) => {
    const pod = pods.find(({ metadata }) => metadata.name === member.name);
    const voter = record.quorum.acks > 0 && counted(record.quorum).includes(id);
    const detail = pod ? (reportOf(pod)?.why ?? "its agent has not reported") : "it has no pod";
    return { id, name: member.name, role: roleOf(record, id), voter, node: pod?.spec?.nodeName, detail };
  });
  return { cluster, object, record, instances, pods };
}

/** The instance of that name or number. */
export function memberNamed({ cluster, record, instances }: Overview, instance: string) {
  const active = instances.filter(({ id }) => record.members[id]?.state === "active");
  const found = active.find(({ name }) => name === instance || name === `${cluster.metadata.name}-${instance}`);
  if (found) return found;
  throw new Error(
    `Cluster ${cluster.metadata.name} has no instance ${instance}; it has ${active.map(({ name }) => name).join(", ")}`,
  );
}

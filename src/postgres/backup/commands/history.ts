import { Backup } from "../../../kinds/backup.ts";
import { Cluster } from "../../../kinds/cluster.ts";
import { archivingPluginOf } from "../../../kinds/cluster-backup.ts";
import { ObjectStore } from "../../../kinds/object-store.ts";
import type { Client } from "../../../kube/client.ts";
import type { ObjectKey } from "../../../kube/kind.ts";
import { archiveIn, archiveWith, byStart, completed } from "../control/sources.ts";

export type History = Awaited<ReturnType<typeof readHistory>>;

/** A Cluster's Backups, oldest first, and its archive. The Backups tell where that is once the Cluster is gone. */
export async function readHistory(client: Client, { name, namespace = client.namespace }: ObjectKey) {
  const [cluster, all] = await Promise.all([
    client.get(Cluster, { namespace, name }),
    client.list(Backup, { namespace }),
  ]);
  const named = byStart(all.filter(({ spec }) => spec.cluster.name === name));
  if (!cluster && named.length === 0)
    throw new Error(`there is no Cluster ${name} in namespace ${namespace}, and no Backup of one`);
  const uid = cluster?.metadata.uid ?? completed(named).at(-1)?.status?.pluginMetadata?.clusterUID;
  const backups = named.filter(({ status }) => (status?.pluginMetadata?.clusterUID ?? uid) === uid);
  const shared = cluster && archivingPluginOf(cluster)?.parameters?.barmanObjectName;
  const object = shared ? await client.get(ObjectStore, { namespace, name: shared }) : undefined;
  const last = completed(backups).at(-1);
  const store = cluster ? archiveWith(cluster, () => object).store : last && archiveIn(last);
  return { name, namespace, cluster, backups, store };
}

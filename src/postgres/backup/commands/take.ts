import { setTimeout as sleep } from "node:timers/promises";
import { Backup, isOver } from "../../../kinds/backup.ts";
import { Cluster } from "../../../kinds/cluster.ts";
import { archivesWal, archivingPluginOf } from "../../../kinds/cluster-backup.ts";
import { clusterLabels } from "../../../kinds/cluster-names.ts";
import type { Client } from "../../../kube/client.ts";
import type { ObjectKey, Stored } from "../../../kube/kind.ts";
import type { OperationOptions } from "../../operations.ts";
import { stampOf } from "../control/schedule.ts";

export interface BackupRequest {
  readonly name?: string | undefined;
  readonly method?: Backup["spec"]["method"] | undefined;
  readonly target?: Backup["spec"]["target"];
}

/** The method is the object store if the Cluster has one, and otherwise snapshots if it is set up for those. */
export async function takeBackup(
  client: Client,
  { name, namespace = client.namespace }: ObjectKey,
  request: BackupRequest,
  { timeoutMs, tell }: OperationOptions,
): Promise<Stored<Backup>> {
  const cluster = await client.get(Cluster, { namespace, name });
  if (!cluster) throw new Error(`there is no Cluster ${name} in namespace ${namespace}`);
  const stored = archivingPluginOf(cluster) ? "plugin" : "barmanObjectStore";
  const method =
    request.method ?? (archivesWal(cluster) ? stored : cluster.spec.backup?.volumeSnapshot && "volumeSnapshot");
  if (!method) throw new Error(`Cluster ${name} has no object store: add spec.backup, or pass --method volumeSnapshot`);
  const metadata = {
    name: request.name ?? `${name}-${stampOf(new Date())}`,
    namespace,
    labels: { [clusterLabels.cluster]: name },
  };
  // Somebody is waiting for this one.
  const spec = {
    cluster: { name },
    method,
    target: request.target,
    onlineConfiguration: { immediateCheckpoint: true },
  };
  let backup = await client.create(Backup, { metadata, spec });
  if (timeoutMs === undefined) return backup;

  const deadline = performance.now() + timeoutMs;
  for (let told: string | undefined; !isOver(backup); ) {
    const { phase = "is the operator running?", error } = backup.status ?? {};
    const standing = error ? `${phase}: ${error}` : phase;
    if (performance.now() >= deadline) {
      throw new Error(`the Backup ${metadata.name} is not done after ${timeoutMs / 1000} s, and goes on (${standing})`);
    }
    if (backup.status && standing !== told) tell(`  ${standing}`);
    told = standing;
    await sleep(500);
    const seen = await client.get(Backup, metadata);
    if (!seen) throw new Error(`the Backup ${metadata.name} has been deleted`);
    backup = seen;
  }
  if (backup.status?.phase === "failed")
    throw new Error(`the Backup ${metadata.name} has failed: ${backup.status.error}`);
  return backup;
}

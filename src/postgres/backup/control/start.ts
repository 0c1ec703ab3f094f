/** Whether a Backup can begin, and on which instance. */
import { Backup, isOver, isUnderWay } from "../../../kinds/backup.ts";
import type { Cluster } from "../../../kinds/cluster.ts";
import { archivingPluginOf } from "../../../kinds/cluster-backup.ts";
import { isHibernating, isPaused } from "../../../kinds/cluster-operations.ts";
import { unsupportedFields } from "../../../kinds/unsupported-fields.ts";
import type { Pod } from "../../../kube/generated/core.ts";
import type { Stored } from "../../../sdk/index.ts";
import { isReady, reportOf } from "../../controller/observed.ts";
import { identityOf } from "../store/location.ts";
import { dataReportOf } from "./reports.ts";
import type { Found } from "./sources.ts";

export interface Situation {
  readonly cluster: Stored<Cluster>;
  readonly archive: Found;
  readonly pods: readonly Stored<Pod>[];
  /** The Cluster's, oldest first. */
  readonly backups: readonly Stored<Backup>[];
}

export type Start = { readonly refuse: string } | { readonly wait: string } | { readonly on: Stored<Pod> };

export function startOf(backup: Stored<Backup>, situation: Situation): Start {
  const { cluster, archive, pods, backups } = situation;
  const refuse = unsupportedFields(Backup, backup.spec)[0] ?? methodFault(backup, situation);
  if (refuse) return { refuse };
  const name = `the Cluster ${cluster.metadata.name}`;
  if (isHibernating(cluster) || isPaused(cluster))
    return { wait: `${name} is ${isPaused(cluster) ? "paused" : "hibernating"}` };
  const hasDuty = (pod: Pod, duty: string): boolean => isReady(pod) && reportOf(pod)?.state === duty;
  const primary = pods.find(({ metadata }) => metadata.name === cluster.status?.currentPrimary);
  if (!primary || !hasDuty(primary, "serving")) return { wait: `${name} has no primary` };
  if (cluster.status?.moves?.some(({ refused }) => !refused)) return { wait: `${name} is moving between nodes` };

  // A snapshot is worth having all the more while the archive fails.
  const archiving = dataReportOf(primary)?.archive;
  const trouble =
    archive.store && archiving?.of !== identityOf(archive.store) ? "it has yet to begin" : archiving?.fault;
  if (backup.spec.method !== "volumeSnapshot" && (archive.fault ?? trouble)) {
    return { wait: `WAL is not being archived: ${archive.fault ?? trouble}` };
  }
  const earlier = backups.slice(
    0,
    backups.findIndex(({ metadata }) => metadata.uid === backup.metadata.uid),
  );
  const ahead =
    backups.find(isUnderWay) ?? earlier.find((other) => !isOver(other) && other.spec.method === backup.spec.method);
  if (ahead) return { wait: `the Backup ${ahead.metadata.name} comes first` };
  const standby = pods.findLast((pod) => hasDuty(pod, "streaming") && !dataReportOf(pod)?.archive?.fault);
  const target = backup.spec.target ?? cluster.spec.backup?.target;
  return { on: (target !== "primary" && standby) || primary };
}

function methodFault({ spec }: Backup, { cluster, archive }: Situation): string | undefined {
  const name = `the Cluster ${cluster.metadata.name}`;
  if (spec.method === "volumeSnapshot") return undefined;
  if (!archive.store && !archive.fault)
    return `${name} has neither backup.barmanObjectStore nor a plugin that archives`;
  const asked = spec.pluginConfiguration?.parameters?.barmanObjectName;
  if (!asked || asked === archivingPluginOf(cluster)?.parameters?.barmanObjectName) return undefined;
  return `spec.pluginConfiguration: ${name} does not archive its WAL in the ObjectStore ${asked}`;
}

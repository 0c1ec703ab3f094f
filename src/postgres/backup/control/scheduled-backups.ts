import { Backup, backupLabels, isOver, ScheduledBackup } from "../../../kinds/backup.ts";
import { Cluster } from "../../../kinds/cluster.ts";
import { clusterLabels } from "../../../kinds/cluster-names.ts";
import { scheduleFaults } from "../../../kinds/cron-schedule.ts";
import { unsupportedFields } from "../../../kinds/unsupported-fields.ts";
import { controller, only } from "../../../sdk/index.ts";
import { stampOf, turnOf, waitFor } from "./schedule.ts";
import { labelValue, referenceTo } from "./snapshots.ts";

/** On a Backup: the moment of the schedule that it was made for. */
const momentAnnotation = "amarre.dev/scheduled-for";

export const scheduledBackups = controller(ScheduledBackup, {
  reads: [Cluster],
  writes: [only(Backup, { verbs: ["create"] })],
  async reconcile(scheduled, { get, list, create, event }) {
    const { name, namespace } = scheduled.metadata;
    const { schedule: _, immediate, suspend, backupOwnerReference, ...spec } = scheduled.spec;
    const cluster = get(Cluster, spec.cluster.name);
    const [error = cluster ? undefined : `the Cluster ${spec.cluster.name} does not exist`] = [
      ...unsupportedFields(ScheduledBackup, scheduled.spec),
      ...scheduleFaults(scheduled),
    ];
    if (error && error !== scheduled.status?.error) event("NotScheduled", error, { warning: true });
    if (error || suspend || !cluster) return { status: { error, nextScheduleTime: undefined } };

    const mark = { [backupLabels.scheduledBackup]: labelValue(name) };
    const own = list(Backup, { labels: mark }).filter(({ metadata }) => metadata.name.slice(0, -15) === name);
    // The Backups count too, since the status is written after them.
    const moments = [
      scheduled.status?.lastScheduleTime,
      ...own.map(({ metadata }) => metadata.annotations?.[momentAnnotation]),
    ];
    const [last, now] = [
      moments
        .filter((moment) => moment !== undefined)
        .sort()
        .at(-1),
      new Date(),
    ];
    const { due, next } = turnOf(scheduled, last, now);
    const status = { error: undefined, lastScheduleTime: last, nextScheduleTime: next.toISOString() };
    if (!due) return { status, again: waitFor(next, now) };
    const unfinished = own.find((backup) => !isOver(backup));
    if (unfinished) {
      const waiting = {
        nextScheduleTime: undefined,
        error: `the next waits for the Backup ${unfinished.metadata.name} to end`,
      };
      return { status: { ...status, ...waiting } };
    }

    const owner = { self: scheduled, cluster, none: undefined }[backupOwnerReference];
    const metadata = {
      name: `${name}-${stampOf(due)}`,
      namespace,
      labels: {
        ...mark,
        [clusterLabels.cluster]: spec.cluster.name,
        [backupLabels.immediate]: String(!last && immediate === true),
      },
      annotations: { [momentAnnotation]: due.toISOString() },
      ownerReferences: owner && [referenceTo(owner)],
    };
    if (!get(Backup, metadata.name)) await create(Backup, { metadata, spec });
    event("BackupScheduled", `the Backup ${metadata.name} is created`);
    return {
      status: { ...status, lastScheduleTime: due.toISOString(), lastCheckTime: now.toISOString() },
      again: waitFor(next, now),
    };
  },
});

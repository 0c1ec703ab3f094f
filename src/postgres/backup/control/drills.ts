import { createHash } from "node:crypto";
import { type Backup, isOver, RestoreDrill } from "../../../kinds/backup.ts";
import { Cluster } from "../../../kinds/cluster.ts";
import { backupAnnotations } from "../../../kinds/cluster-backup.ts";
import { applicationOf } from "../../../kinds/cluster-bootstrap.ts";
import { clusterPhases } from "../../../kinds/cluster-names.ts";
import { scheduleFaults } from "../../../kinds/cron-schedule.ts";
import { messageOf } from "../../../kube/errors.ts";
import { PersistentVolumeClaim } from "../../../kube/generated/core.ts";
import { controllerOf } from "../../../kube/kind.ts";
import {
  type Controller,
  controller,
  type DraftOf,
  isApiError,
  loop,
  only,
  type Result,
  type Stored,
} from "../../../sdk/index.ts";
import { clusterScope, InstancePod } from "../../access/reports.ts";
import { grownBytes } from "../../controller/growth.ts";
import { serviceAccountNameOf } from "../../controller/objects.ts";
import { Exposition } from "../../metrics/exposition.ts";
import { dataReportOf, podsOf } from "./reports.ts";
import { turnOf, waitFor } from "./schedule.ts";
import { backupKinds, backupsOf, completed } from "./sources.ts";

type Report = Result<typeof RestoreDrill>;
type Last = NonNullable<NonNullable<RestoreDrill["status"]>["last"]>;

/** A Cluster that cannot be made says so at once, but may only be waiting for the operator's other work. */
const refusalMs = 60_000;

/** The scratch instance is a Cluster of its own, which recovers as any would, checks its data, and never serves. */
const drills = controller(RestoreDrill, {
  owns: [only(Cluster, { verbs: ["create", "delete"] })],
  reads: [...backupKinds, InstancePod, only(PersistentVolumeClaim, clusterScope)],
  async reconcile(drill, context) {
    const { get, list, create, remove, event } = context;
    const [{ spec, status }, now] = [drill, new Date()];
    const finish = (outcome: Pick<Last, "passed" | "message">, running = status?.running): Report => {
      const durationSeconds =
        Math.round((now.getTime() - Date.parse(running?.startedAt ?? now.toISOString())) / 100) / 10;
      const last = { ...outcome, backup: running?.backup, finishedAt: now.toISOString(), durationSeconds };
      const reason = outcome.passed ? "Restored" : "NotRestored";
      event(reason, outcome.message, { warning: !outcome.passed });
      return {
        status: { running: undefined, last, ...(outcome.passed && { lastPassedAt: last.finishedAt }) },
        conditions: { Passed: { status: outcome.passed, reason, message: outcome.message } },
        again: 0,
      };
    };

    if (status?.running) {
      const scratch = get(Cluster, status.running.cluster);
      if (!scratch) return finish({ passed: false, message: "its scratch Cluster was deleted" });
      const outcome = podsOf(scratch, context)
        .map((pod) => dataReportOf(pod)?.drill)
        .find(Boolean);
      if (outcome) return finish(outcome);
      const [tookMs, why] = [now.getTime() - Date.parse(status.running.startedAt), scratch.status?.phaseReason];
      if (scratch.status?.phase === clusterPhases.cannotCreate && tookMs > refusalMs)
        return finish({ passed: false, message: `${why}` });
      if (tookMs < spec.timeoutSeconds * 1000) return { again: "10s" };
      return finish({ passed: false, message: `it took over ${spec.timeoutSeconds} s: ${why}` });
    }

    const [error] = scheduleFaults(drill);
    const { due, next } = error || spec.suspend ? {} : turnOf(drill, status?.lastScheduleTime, now);
    const name = due && scratchName(drill, due);
    for (const scratch of list(Cluster).filter(({ metadata }) => controllerOf(metadata)?.uid === drill.metadata.uid)) {
      if (scratch.metadata.name !== name && !scratch.metadata.deletionTimestamp) await remove(Cluster, scratch);
    }
    const planned = { error, nextScheduleTime: next?.toISOString() };
    if (!due || !name) return { status: planned, again: next && waitFor(next, now) };

    const cluster = get(Cluster, spec.cluster.name);
    const all = cluster ? backupsOf(cluster, context) : [];
    const backup = completed(all).at(-1);
    // They are often applied together, so the first drill waits for the first backup.
    if (!backup && (!status?.last || all.some((each) => !isOver(each)))) {
      return { status: { ...planned, error: `it waits for a completed Backup of the Cluster ${spec.cluster.name}` } };
    }
    const begun = { ...planned, lastScheduleTime: due.toISOString() };
    const failed = (message: string): Report => {
      const report = finish({ passed: false, message });
      return { ...report, status: { ...report.status, ...begun } };
    };
    if (!cluster || !backup) return failed(`the Cluster ${spec.cluster.name} has no completed Backup`);
    try {
      const claims = list(PersistentVolumeClaim);
      if (!get(Cluster, name)) await create(Cluster, scratchOf(drill, name, cluster, backup, claims));
    } catch (refusal) {
      if (!isApiError(refusal, 400, 403, 422)) throw refusal;
      return failed(`its scratch Cluster was refused: ${messageOf(refusal)}`);
    }
    event("Started", `the Backup ${backup.metadata.name} is being restored into the Cluster ${name}`);
    return {
      status: { ...begun, running: { cluster: name, backup: backup.metadata.name, startedAt: now.toISOString() } },
      again: "10s",
    };
  },
});

function scratchName({ metadata, spec }: Stored<RestoreDrill>, due: Date): string {
  const digest = createHash("sha256").update(`${metadata.uid} ${due.toISOString()}`).digest("hex");
  return `${spec.cluster.name.slice(0, 36)}-drill-${digest.slice(0, 6)}`;
}

/** As much like the original as its recovery and its access to the store need, and with nothing that reaches out. */
function scratchOf(
  { metadata, spec: { query, database } }: RestoreDrill,
  name: string,
  cluster: Stored<Cluster>,
  backup: Backup,
  claims: readonly Stored<PersistentVolumeClaim>[],
): DraftOf<typeof Cluster> {
  const { spec, status } = cluster;
  const { imageCatalogRef, imagePullPolicy, imagePullSecrets, resources, env, envFrom, projectedVolumeTemplate } = spec;
  const { postgresUID, postgresGID, podSecurityContext, securityContext, seccompProfile } = spec;
  const { nodeSelector, nodeAffinity, tolerations } = spec.affinity ?? {};
  const { parameters, shared_preload_libraries } = spec.postgresql ?? {};
  const sized = (field: "storage" | "walStorage") => ({
    ...spec[field],
    size: String(grownBytes(cluster, field, claims)),
  });
  const { secret: _, ...application } = applicationOf(cluster);
  return {
    metadata: {
      name,
      namespace: metadata.namespace,
      annotations: { [backupAnnotations.drill]: JSON.stringify({ query, database }) },
    },
    spec: {
      ...{ imageCatalogRef, imagePullPolicy, imagePullSecrets, resources, env, envFrom, projectedVolumeTemplate },
      ...{ postgresUID, postgresGID, podSecurityContext, securityContext, seccompProfile },
      instances: 1,
      enablePDB: false,
      imageName: imageCatalogRef ? undefined : status?.image,
      serviceAccountName: serviceAccountNameOf(cluster),
      inheritedMetadata: spec.inheritedMetadata,
      affinity: { nodeSelector, nodeAffinity, tolerations },
      postgresql: { parameters, shared_preload_libraries },
      storage: sized("storage"),
      walStorage: spec.walStorage && sized("walStorage"),
      bootstrap: { recovery: { ...application, backup: { name: backup.metadata.name } } },
    },
  };
}

export function restoreDrills(): { readonly controllers: Controller[]; readonly metrics: () => string } {
  let text = "";
  const gauges = loop("drill-metrics", {
    reads: [RestoreDrill],
    run({ list }) {
      const out = new Exposition();
      const gauge = (name: string, help: string) => out.family(`amarre_restore_drill_${name}`, help);
      for (const { metadata, spec, status } of list(RestoreDrill)) {
        if (!status?.last) continue;
        const labels = { namespace: metadata.namespace ?? "", drill: metadata.name, cluster: spec.cluster.name };
        const seconds = (time: string | undefined): number => (time ? Math.floor(Date.parse(time) / 1000) : 0);
        gauge("passed", "Whether the last drill passed.")(status.last.passed, labels);
        gauge("duration_seconds", "How long the last drill took.")(status.last.durationSeconds, labels);
        gauge("last_passed_timestamp_seconds", "When a drill last passed, or 0.")(seconds(status.lastPassedAt), labels);
      }
      text = out.toString();
    },
  });
  return { controllers: [drills, gauges], metrics: () => text };
}

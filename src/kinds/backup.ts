import { z } from "zod";
import type { ObjectOf } from "../kube/kind.ts";
import { resource } from "../sdk/resource.ts";
import { immutable } from "../sdk/schema.ts";
import { backupTarget, onlineFields } from "./cluster-backup.ts";
import { line, objectName, reference } from "./cluster-fields.ts";
import { barmanPlugin, locationFields } from "./object-store.ts";

export const backupLabels = {
  scheduledBackup: "cnpg.io/scheduled-backup",
  immediate: "cnpg.io/immediateBackup",
  /** On a VolumeSnapshot. */
  backupName: "cnpg.io/backupName",
} as const;

const request = {
  cluster: immutable(reference),
  method: z.enum(["barmanObjectStore", "volumeSnapshot", "plugin"]).default("barmanObjectStore"),
  target: backupTarget.optional(),
  pluginConfiguration: z
    .strictObject({
      name: z.literal(barmanPlugin),
      parameters: z.strictObject({ barmanObjectName: objectName.optional() }).optional(),
    })
    .optional(),
  ...onlineFields,
};

const age = { name: "Age", type: "date", jsonPath: ".metadata.creationTimestamp" };
const cluster = { name: "Cluster", type: "string", jsonPath: ".spec.cluster.name" };

export const Backup = resource("postgresql.cnpg.io/v1", "Backup", {
  description: "One backup of a PostgreSQL Cluster, in an object store or as volume snapshots.",
  spec: z.strictObject({ ...request, method: immutable(request.method) }),
  keepUnknownFields: true,
  status: z.object({
    phase: z.enum(["pending", "started", "running", "finalizing", "completed", "failed"]),
    /** Why it has failed, or what it waits for. */
    error: z.string(),
    method: z.string(),
    ...locationFields,
    backupId: z.string(),
    backupName: z.string(),
    startedAt: z.string(),
    stoppedAt: z.string(),
    beginWal: z.string(),
    endWal: z.string(),
    beginLSN: z.string(),
    endLSN: z.string(),
    majorVersion: z.int(),
    online: z.boolean(),
    /** `clusterUID` tells a Cluster's Backups from those of an earlier one of its name. */
    pluginMetadata: z.record(z.string(), z.string()),
    /** `sessionID` is the pod's UID. */
    instanceID: z.object({ podName: z.string(), sessionID: z.string().optional() }),
    snapshotBackupStatus: z.object({ elements: z.array(z.object({ name: z.string(), type: z.string() })) }),
  }),
  columns: [
    age,
    cluster,
    { name: "Method", type: "string", jsonPath: ".spec.method" },
    { name: "Phase", type: "string", jsonPath: ".status.phase" },
    { name: "Error", type: "string", jsonPath: ".status.error" },
  ],
});
export type Backup = ObjectOf<typeof Backup>;

export function isUnderWay({ status }: Backup): boolean {
  return status?.phase === "started" || status?.phase === "running" || status?.phase === "finalizing";
}

export function isOver({ status }: Backup): boolean {
  return status?.phase === "completed" || status?.phase === "failed";
}

const scheduled = { schedule: line(256), immediate: z.boolean().optional(), suspend: z.boolean().optional() };
const scheduleStatus = { lastScheduleTime: z.string(), nextScheduleTime: z.string(), error: z.string() };

export const ScheduledBackup = resource("postgresql.cnpg.io/v1", "ScheduledBackup", {
  description: "Makes a Backup of a PostgreSQL Cluster on a schedule.",
  spec: z.strictObject({
    ...request,
    ...scheduled,
    backupOwnerReference: z.enum(["none", "self", "cluster"]).default("none"),
  }),
  keepUnknownFields: true,
  status: z.object({ ...scheduleStatus, lastCheckTime: z.string() }),
  columns: [age, cluster, { name: "Last Backup", type: "date", jsonPath: ".status.lastScheduleTime" }],
});
export type ScheduledBackup = ObjectOf<typeof ScheduledBackup>;

export const RestoreDrill = resource("amarre.dev/v1", "RestoreDrill", {
  description: "Restores a PostgreSQL Cluster's latest backup on a schedule, checks the data, and throws it away.",
  spec: z.strictObject({
    cluster: immutable(reference),
    ...scheduled,
    /** It must give one row, whose first value is true. */
    query: z.string().max(16_384).optional(),
    /** Of the query. The default is the application's. */
    database: line(63).min(1).optional(),
    timeoutSeconds: z.int().min(10).max(604_800).default(21_600),
  }),
  status: z.object({
    ...scheduleStatus,
    /** The scratch Cluster, while a drill runs. */
    running: z.object({ cluster: z.string(), backup: z.string(), startedAt: z.string() }),
    last: z.object({
      passed: z.boolean(),
      message: z.string(),
      backup: z.string().optional(),
      finishedAt: z.string(),
      durationSeconds: z.number(),
    }),
    lastPassedAt: z.string(),
  }),
  conditions: ["Passed"],
  columns: [
    age,
    cluster,
    { name: "Passed", type: "boolean", jsonPath: ".status.last.passed" },
    { name: "Finished", type: "date", jsonPath: ".status.last.finishedAt" },
    { name: "Seconds", type: "number", jsonPath: ".status.last.durationSeconds" },
    { name: "Message", type: "string", jsonPath: ".status.last.message" },
  ],
});
export type RestoreDrill = ObjectOf<typeof RestoreDrill>;

import { z } from "zod";
import { accessStatus } from "./cluster-access.ts";
import { backupStatus } from "./cluster-backup.ts";
import { hibernationCondition } from "./cluster-names.ts";

export const clusterStatus = z.object({
  phase: z.string(),
  phaseReason: z.string(),
  instances: z.int(),
  readyInstances: z.int(),
  instanceNames: z.array(z.string()),
  currentPrimary: z.string(),
  targetPrimary: z.string(),
  writeService: z.string(),
  readService: z.string(),
  systemID: z.string(),
  timelineID: z.int(),
  /** The instances that are asked to leave their nodes, in turn. */
  moves: z.array(
    z.object({
      instance: z.string(),
      node: z.string(),
      /** Handover, Eviction, DrainTaint, NodeDown, NoRoom or Spot. */
      cause: z.string(),
      /** The UID of the Handover. */
      handover: z.string().optional(),
      refused: z.boolean().optional(),
      message: z.string(),
    }),
  ),
  ...accessStatus,
  ...backupStatus,
});

export const clusterConditions = [
  "Ready",
  "FailoverReady",
  "Monitored",
  "CredentialsReady",
  "ContinuousArchiving",
  "LastBackupSucceeded",
  "DiskSpace",
  hibernationCondition,
] as const;

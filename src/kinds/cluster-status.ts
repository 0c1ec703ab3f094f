import { z } from "zod";
import { accessStatus } from "./cluster-access.ts";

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
  ...accessStatus,
});

export const clusterConditions = ["Ready", "FailoverReady", "CredentialsReady"] as const;

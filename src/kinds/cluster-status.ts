import { z } from "zod";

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
});

export const clusterConditions = ["Ready", "FailoverReady"] as const;

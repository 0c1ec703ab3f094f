import { z } from "zod";
import type { DeepReadonly } from "../sdk/resource.ts";
import { line, objectName } from "./cluster-fields.ts";
import { barmanPlugin, retentionPolicy, storeSchema } from "./object-store.ts";
import { withoutEffect } from "./unsupported-fields.ts";

const texts = z.record(z.string(), z.string());

export const backupTarget = z.enum(["primary", "prefer-standby"]);

/** How a snapshot is taken. A Backup's own fields win over its Cluster's. */
export const onlineFields = {
  online: withoutEffect(z.boolean(), "a snapshot is consistent on its own, so no instance is stopped").optional(),
  onlineConfiguration: z
    .strictObject({ immediateCheckpoint: z.boolean().optional(), waitForArchive: z.boolean().optional() })
    .optional(),
};

export const pluginSchema = z.strictObject({
  name: objectName,
  enabled: z.boolean().optional(),
  isWALArchiver: z.boolean().optional(),
  parameters: z.strictObject({ barmanObjectName: objectName.optional(), serverName: line(253).optional() }).optional(),
});
export type Plugin = DeepReadonly<z.output<typeof pluginSchema>>;

/** Backups: fields of `spec`. */
export const backupFields = {
  backup: z
    .strictObject({
      barmanObjectStore: storeSchema.optional(),
      retentionPolicy: retentionPolicy.optional(),
      target: backupTarget.optional(),
      volumeSnapshot: z
        .strictObject({
          className: objectName.optional(),
          walClassName: objectName.optional(),
          labels: texts.optional(),
          annotations: texts.optional(),
          snapshotOwnerReference: z.enum(["none", "cluster", "backup"]).optional(),
          ...onlineFields,
        })
        .optional(),
    })
    .optional(),
  plugins: z.array(pluginSchema).max(10).optional(),
};

/** Fields of `status`. */
export const backupStatus = {
  firstRecoverabilityPoint: z.string(),
  lastSuccessfulBackup: z.string(),
  lastFailedBackup: z.string(),
};

export const backupAnnotations = {
  /** `enabled` lets a Cluster go on with an archive that another Cluster began on the same data. */
  skipEmptyCheck: "cnpg.io/skipEmptyWalArchiveCheck",
  /** A new value has the primary archive all that it has committed. */
  archiveNow: "amarre.dev/archive-now",
  /** On the scratch Cluster of a RestoreDrill. */
  drill: "amarre.dev/drill",
} as const;

interface BackedUp {
  readonly spec: DeepReadonly<z.output<z.ZodObject<typeof backupFields>>>;
}

export function archivingPluginOf({ spec }: BackedUp): Plugin | undefined {
  return spec.plugins?.find(({ name, enabled }) => name === barmanPlugin && enabled !== false);
}

export function archivesWal(cluster: BackedUp): boolean {
  return cluster.spec.backup?.barmanObjectStore !== undefined || archivingPluginOf(cluster) !== undefined;
}

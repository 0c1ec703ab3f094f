import { z } from "zod";
import type { PersistentVolumeClaimSpec } from "../kube/generated/core.ts";
import type { LabelSelector } from "../kube/generated/meta.ts";
import type { Quantity } from "../kube/quantity.ts";
import type { DeepReadonly } from "../sdk/resource.ts";
import { opaque, quantity, withRules } from "../sdk/schema.ts";
import { importRoute } from "./cluster-image.ts";

export const shrinkRefusal = `a volume cannot shrink: ${importRoute}`;

export const sizePattern = /^[0-9]+(\.[0-9]+)?([KMGTP]i|[kMGTP])?$/;

const size = withRules(z.string().max(32).regex(sizePattern, "expected a size such as 1Gi"), {
  rule: "quantity(self).compareTo(quantity(oldSelf)) >= 0",
  message: shrinkRefusal,
});
const className = z.string().max(253);
const amount = z.strictObject({ storage: quantity().optional() });

const storage = z.strictObject({
  size: size.optional(),
  storageClass: className.optional(),
  resizeInUseVolumes: z.boolean().optional(),
  pvcTemplate: z
    .strictObject({
      accessModes: z.array(z.enum(["ReadWriteOnce", "ReadWriteOncePod", "ReadWriteMany"])).optional(),
      resources: z.strictObject({ requests: amount.optional(), limits: amount.optional() }).optional(),
      selector: opaque<LabelSelector>().optional(),
      storageClassName: className.optional(),
      volumeAttributesClassName: className.optional(),
      volumeMode: z.literal("Filesystem").optional(),
    })
    .optional(),
});
export type Storage = DeepReadonly<z.output<typeof storage>>;

/** An instance's volumes: fields of `spec`. */
export const storageFields = { storage, walStorage: storage.optional() };

/** On a Cluster: the size up to which each kind of volume grows by itself. */
export const limitAnnotations = {
  storage: "amarre.dev/storage-limit",
  walStorage: "amarre.dev/wal-storage-limit",
} as const;

/** Zero if none is given, which validation refuses. */
export function sizeOf({ size, pvcTemplate }: Storage): Quantity {
  return size ?? pvcTemplate?.resources?.requests?.storage ?? 0;
}

/** The size to which existing claims are raised. */
export function grownSizeOf(storage: Storage): Quantity {
  return storage.resizeInUseVolumes === false ? 0 : sizeOf(storage);
}

/** `size` and `storageClass` win over the template. */
export function claimSpecOf(storage: Storage): PersistentVolumeClaimSpec {
  const { storageClass, pvcTemplate: template } = storage;
  return {
    accessModes: template?.accessModes?.length ? template.accessModes : ["ReadWriteOnce"],
    storageClassName: storageClass ?? template?.storageClassName,
    resources: { requests: { storage: sizeOf(storage) }, limits: template?.resources?.limits },
    selector: template?.selector,
    volumeAttributesClassName: template?.volumeAttributesClassName,
  };
}

import { z } from "zod";
import type { ObjectOf } from "../kube/kind.ts";
import { resource } from "../sdk/resource.ts";
import { immutable, withRules } from "../sdk/schema.ts";

const stage = withRules(z.enum(["Requested", "Offering", "Offered", "Erasing"]), {
  rule: "self == oldSelf || (self != 'Requested' && oldSelf != 'Erasing')",
  message: "cannot go back to Requested, or leave Erasing",
});

/**
 * The storage operator writes the spec, and the node's plugin only the status. So no node can have another's data
 * erased, and neither can the deletion of this object while a PersistentVolume needs it.
 */
export const LocalVolume = resource("amarre.dev/v1", "LocalVolume", {
  description: "The file on one node behind the PersistentVolume of the same name. Amarre makes and removes these.",
  scope: "Cluster",
  spec: z.strictObject({
    nodeName: immutable(z.string().min(1).max(253)),
    sizeBytes: z.int().positive(),
    /** The LocalSnapshot that it starts as. */
    snapshot: z.string().optional(),
    /** Set for a disk that its node keeps for all the nodes of this zone. */
    zone: z.string().optional(),
    claim: z.strictObject({ namespace: z.string(), name: z.string(), uid: z.string() }),
    /** What the PersistentVolume starts with. The claim, the class and the node may be gone before it is made. */
    template: z.strictObject({
      hostname: z.string(),
      storageClassName: z.string(),
      accessModes: z.array(z.enum(["ReadWriteOnce", "ReadWriteOncePod"])),
      reclaimPolicy: z.enum(["Delete", "Retain"]),
      mountOptions: z.array(z.string()),
    }),
    /**
     * Requested: no PersistentVolume can exist. Offering: one may. Offered: one did, and may have held data.
     * Erasing: the node is to remove the file.
     */
    stage,
    erasingSince: z.string().optional(),
  }),
  /** The filesystem's size. Set once the file has been made. From then on it is never made again. */
  status: z.object({ capacityBytes: z.int() }),
  conditions: ["Ready", "Grown", "Erased"],
  columns: [
    { name: "Node", type: "string", jsonPath: ".spec.nodeName" },
    { name: "Namespace", type: "string", jsonPath: ".spec.claim.namespace" },
    { name: "Claim", type: "string", jsonPath: ".spec.claim.name" },
    { name: "Stage", type: "string", jsonPath: ".spec.stage" },
    { name: "Disk", type: "string", jsonPath: '.status.conditions[?(@.type=="Ready")].reason' },
    { name: "Age", type: "date", jsonPath: ".metadata.creationTimestamp" },
  ],
});
export type LocalVolume = ObjectOf<typeof LocalVolume>;

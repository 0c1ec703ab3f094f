import type { LocalVolume } from "../../kinds/local-volume.ts";
import { nodeLabels } from "../../kinds/node-labels.ts";
import type { PersistentVolume } from "../../kube/generated/core.ts";
import type { DraftOf } from "../../kube/kind.ts";
import { fromBytes } from "../../kube/quantity.ts";
import { driverName, zonalDriverName } from "../driver.ts";

/** Holds a PersistentVolume and its LocalVolume until the reclaim policy has been carried out. */
export const reclaimFinalizer = `${driverName}/reclaim`;

export function persistentVolumeFor({ metadata, spec, status }: LocalVolume): DraftOf<typeof PersistentVolume> {
  const { hostname, storageClassName, accessModes, reclaimPolicy, mountOptions } = spec.template;
  const [driver, key, place] = spec.zone
    ? [zonalDriverName, nodeLabels.zone, spec.zone]
    : [driverName, nodeLabels.hostname, hostname];
  return {
    metadata: {
      name: metadata.name,
      // Tells Kubernetes' own controller to leave the reclaiming to us.
      annotations: { "pv.kubernetes.io/provisioned-by": driver },
      finalizers: [reclaimFinalizer],
    },
    spec: {
      capacity: { storage: fromBytes(status?.capacityBytes ?? spec.sizeBytes) },
      accessModes,
      storageClassName,
      mountOptions,
      volumeMode: "Filesystem",
      persistentVolumeReclaimPolicy: reclaimPolicy,
      claimRef: { apiVersion: "v1", kind: "PersistentVolumeClaim", ...spec.claim },
      csi: { driver, volumeHandle: metadata.name, fsType: "xfs" },
      nodeAffinity: {
        required: { nodeSelectorTerms: [{ matchExpressions: [{ key, operator: "In", values: [place] }] }] },
      },
    },
  };
}

import { createHash } from "node:crypto";
import { largestVolumeBytes, volumeBytesFor } from "../../kinds/local-storage.ts";
import type { LocalVolume } from "../../kinds/local-volume.ts";
import type { PersistentVolumeClaim } from "../../kube/generated/core.ts";
import type { StorageClass } from "../../kube/generated/storage.ts";
import { fromBytes, toUnits } from "../../kube/quantity.ts";
import { keeperParameter, nodeLabel, zonalDriverName } from "../driver.ts";
import { unsupportedMountOption } from "../mount-options.ts";
import { snapshotNameOf } from "../snapshot/source.ts";

/** The scheduler's choice of node for a claim. Removing it asks the scheduler to choose again. */
export const selectedNodeAnnotation = "volume.kubernetes.io/selected-node";

type Template = Omit<LocalVolume["spec"]["template"], "hostname">;
export type Request = { readonly refusal: string } | { readonly sizeBytes: number; readonly template: Template };

export function awaitsVolume(claim: PersistentVolumeClaim): boolean {
  return !claim.spec?.volumeName && !claim.metadata.deletionTimestamp;
}

export function selectedNode(claim: PersistentVolumeClaim): string | undefined {
  return claim.metadata.annotations?.[selectedNodeAnnotation] || undefined;
}

export function classNameOf(claim: PersistentVolumeClaim): string | undefined {
  return claim.metadata.annotations?.["volume.beta.kubernetes.io/storage-class"] ?? claim.spec?.storageClassName;
}

/** A label value that stands for a node, whose name may be too long to be one. */
export function nodeDigest(nodeName: string): string {
  return createHash("sha256").update(nodeName).digest("hex").slice(0, 12);
}

/** What a plugin selects its own objects by. */
export function ownLabels(nodeName: string): Record<string, string> {
  return { [nodeLabel]: nodeDigest(nodeName) };
}

/** Names the PersistentVolume, the LocalVolume and the folder. A second node never waits for the first to clean up. */
export function volumeName(claimUid: string, nodeName: string): string {
  return `pvc-${claimUid}-${nodeDigest(nodeName).slice(0, 6)}`;
}

/** What a claim asks of this driver, or the field that cannot be served. */
export function readRequest(claim: PersistentVolumeClaim, storageClass: StorageClass): Request {
  const refusal = claimRefusal(claim, storageClass.provisioner) ?? classRefusal(storageClass);
  if (refusal) return { refusal };
  const { requests, limits } = claim.spec?.resources ?? {};
  const sizeBytes = volumeBytesFor(requests?.storage);
  if (!(sizeBytes <= largestVolumeBytes)) {
    return { refusal: `spec.resources.requests.storage: the largest volume is ${fromBytes(largestVolumeBytes)}` };
  }
  if (limits?.storage !== undefined && toUnits(limits.storage) < sizeBytes) {
    return { refusal: `spec.resources.limits.storage: the volume would be ${fromBytes(sizeBytes)}; raise the limit` };
  }
  const template: Template = {
    storageClassName: storageClass.metadata.name,
    accessModes: claim.spec?.accessModes?.filter(isServedMode) ?? [],
    reclaimPolicy: storageClass.reclaimPolicy === "Retain" ? "Retain" : "Delete",
    mountOptions: storageClass.mountOptions ?? [],
  };
  return { sizeBytes, template };
}

function isServedMode(mode: string): mode is Template["accessModes"][number] {
  return mode === "ReadWriteOnce" || mode === "ReadWriteOncePod";
}

function claimRefusal(claim: PersistentVolumeClaim, driverName: string): string | undefined {
  const { spec = {} } = claim;
  if (spec.volumeMode === "Block") return `spec.volumeMode: ${driverName} serves Filesystem, not Block`;
  const mode = spec.accessModes?.find((mode) => !isServedMode(mode));
  if (mode) return `spec.accessModes: a volume lives on one node; use ReadWriteOnce or ReadWriteOncePod, not ${mode}`;
  const source = (["dataSource", "dataSourceRef"] as const).find((field) => spec[field]);
  if (source && snapshotNameOf(claim) === undefined) {
    return `spec.${source}: ${driverName} restores only a VolumeSnapshot of the claim's namespace`;
  }
  const unsupported = ["selector", "volumeAttributesClassName"] as const;
  const field = unsupported.find((field) => spec[field]);
  return field && `spec.${field}: ${driverName} does not support it; make the claim again without it`;
}

function classRefusal({ metadata, provisioner: driverName, ...settings }: StorageClass): string | undefined {
  const refused = (field: string, why: string) => `StorageClass ${metadata.name}: ${field}: ${why}`;
  if (settings.volumeBindingMode !== "WaitForFirstConsumer") {
    return refused("volumeBindingMode", "must be WaitForFirstConsumer, since the pod decides the volume's node");
  }
  for (const [key, value] of Object.entries(settings.parameters ?? {})) {
    if (key === keeperParameter && driverName === zonalDriverName) continue;
    if (key !== "csi.storage.k8s.io/fstype") return refused(`parameters.${key}`, `${driverName} does not know it`);
    if (value !== "xfs") return refused(`parameters.${key}`, "must be xfs");
  }
  const option = unsupportedMountOption(settings.mountOptions ?? []);
  return option === undefined ? undefined : refused("mountOptions", `${JSON.stringify(option)} is not supported`);
}

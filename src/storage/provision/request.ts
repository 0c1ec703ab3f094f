import { createHash } from "node:crypto";
import type { LocalVolume } from "../../kinds/local-volume.ts";
import type { PersistentVolumeClaim } from "../../kube/generated/core.ts";
import type { StorageClass } from "../../kube/generated/storage.ts";
import { fromBytes, toUnits } from "../../kube/quantity.ts";
import { driverName } from "../driver.ts";
import { unsupportedMountOption } from "../mount-options.ts";

/** The scheduler's choice of node for a claim. Removing it asks the scheduler to choose again. */
export const selectedNodeAnnotation = "volume.kubernetes.io/selected-node";

const mebibyte = 2 ** 20;
/** mkfs.xfs makes nothing smaller. */
const smallestBytes = 300 * mebibyte;
const largestBytes = 2 ** 50;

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

/** Names the PersistentVolume, the LocalVolume and the folder. A second node never waits for the first to clean up. */
export function volumeName(claimUid: string, nodeName: string): string {
  return `pvc-${claimUid}-${nodeDigest(nodeName).slice(0, 6)}`;
}

/** What a claim asks of this driver, or the field that cannot be served. */
export function readRequest(claim: PersistentVolumeClaim, storageClass: StorageClass): Request {
  const refusal = claimRefusal(claim) ?? classRefusal(storageClass);
  if (refusal) return { refusal };
  const { requests, limits } = claim.spec?.resources ?? {};
  const sizeBytes = Math.max(smallestBytes, Math.ceil(toUnits(requests?.storage ?? 0) / mebibyte) * mebibyte);
  if (!(sizeBytes <= largestBytes)) {
    return { refusal: `spec.resources.requests.storage: the largest volume is ${fromBytes(largestBytes)}` };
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

function claimRefusal({ spec = {} }: PersistentVolumeClaim): string | undefined {
  if (spec.volumeMode === "Block") return `spec.volumeMode: ${driverName} serves Filesystem, not Block`;
  const mode = spec.accessModes?.find((mode) => !isServedMode(mode));
  if (mode) return `spec.accessModes: a volume lives on one node; use ReadWriteOnce or ReadWriteOncePod, not ${mode}`;
  const unsupported = ["dataSource", "dataSourceRef", "selector", "volumeAttributesClassName"] as const;
  const field = unsupported.find((field) => spec[field]);
  return field && `spec.${field}: ${driverName} does not support it; make the claim again without it`;
}

function classRefusal({ metadata, ...settings }: StorageClass): string | undefined {
  const refused = (field: string, why: string) => `StorageClass ${metadata.name}: ${field}: ${why}`;
  if (settings.volumeBindingMode !== "WaitForFirstConsumer") {
    return refused("volumeBindingMode", "must be WaitForFirstConsumer, since the pod decides the volume's node");
  }
  if (settings.allowVolumeExpansion) return refused("allowVolumeExpansion", "must be false, since volumes do not grow");
  for (const [key, value] of Object.entries(settings.parameters ?? {})) {
    if (key !== "csi.storage.k8s.io/fstype") return refused(`parameters.${key}`, `${driverName} does not know it`);
    if (value !== "xfs") return refused(`parameters.${key}`, "must be xfs");
  }
  const option = unsupportedMountOption(settings.mountOptions ?? []);
  return option === undefined ? undefined : refused("mountOptions", `${JSON.stringify(option)} is not supported`);
}

/** Kubernetes' standard snapshot API, which a cluster has only once somebody installs it. */
import { z } from "zod";
import type { Kind, KubeObject, ObjectOf } from "../kube/kind.ts";
import { resource } from "../sdk/resource.ts";
import { immutable, quantity, withRules } from "../sdk/schema.ts";

export const snapshotGroup = "snapshot.storage.k8s.io";
const apiVersion = `${snapshotGroup}/v1`;

const name = z.string().min(1);
const deletionPolicy = z.enum(["Delete", "Retain"]);
const error = z.object({ time: z.string().optional(), message: z.string().optional() });
const oneOf = (a: string, b: string) => ({
  rule: `has(self.${a}) != has(self.${b})`,
  message: `set either ${a} or ${b}`,
});
const column = (name: string, jsonPath: string, type = "string") => ({ name, type, jsonPath });
const age = column("Age", ".metadata.creationTimestamp", "date");

export const VolumeSnapshot = resource(apiVersion, "VolumeSnapshot", {
  description: "Asks for a copy of a claim's volume as it is now, or names a copy that exists.",
  shortNames: ["vs"],
  spec: z.object({
    source: immutable(
      withRules(
        z.object({ persistentVolumeClaimName: name.optional(), volumeSnapshotContentName: name.optional() }),
        oneOf("persistentVolumeClaimName", "volumeSnapshotContentName"),
      ),
    ),
    volumeSnapshotClassName: name.optional(),
  }),
  status: z.object({
    boundVolumeSnapshotContentName: z.string(),
    creationTime: z.string(),
    readyToUse: z.boolean(),
    restoreSize: quantity(),
    error,
    volumeGroupSnapshotName: z.string(),
  }),
  columns: [
    column("ReadyToUse", ".status.readyToUse", "boolean"),
    column("SourcePVC", ".spec.source.persistentVolumeClaimName"),
    column("RestoreSize", ".status.restoreSize"),
    column("SnapshotClass", ".spec.volumeSnapshotClassName"),
    column("SnapshotContent", ".status.boundVolumeSnapshotContentName"),
    age,
  ],
});
export type VolumeSnapshot = ObjectOf<typeof VolumeSnapshot>;

export const VolumeSnapshotContent = resource(apiVersion, "VolumeSnapshotContent", {
  description: "A storage system's copy of a volume, bound to one VolumeSnapshot.",
  scope: "Cluster",
  shortNames: ["vsc", "vscs"],
  spec: z.object({
    volumeSnapshotRef: z.object({
      name,
      namespace: name,
      uid: z.string().optional(),
      apiVersion: z.string().optional(),
      kind: z.string().optional(),
      resourceVersion: z.string().optional(),
      fieldPath: z.string().optional(),
    }),
    deletionPolicy,
    driver: name,
    volumeSnapshotClassName: z.string().optional(),
    source: immutable(
      withRules(
        z.object({ volumeHandle: name.optional(), snapshotHandle: name.optional() }),
        oneOf("volumeHandle", "snapshotHandle"),
      ),
    ),
    sourceVolumeMode: z.string().optional(),
  }),
  status: z.object({
    snapshotHandle: z.string(),
    /** Nanoseconds since 1970. */
    creationTime: z.int(),
    restoreSize: z.int(),
    readyToUse: z.boolean(),
    error,
    volumeGroupSnapshotHandle: z.string(),
  }),
  columns: [
    column("ReadyToUse", ".status.readyToUse", "boolean"),
    column("RestoreSize", ".status.restoreSize", "integer"),
    column("DeletionPolicy", ".spec.deletionPolicy"),
    column("Driver", ".spec.driver"),
    column("VolumeSnapshot", ".spec.volumeSnapshotRef.name"),
    column("VolumeSnapshotNamespace", ".spec.volumeSnapshotRef.namespace"),
    age,
  ],
});
export type VolumeSnapshotContent = ObjectOf<typeof VolumeSnapshotContent>;

/** A class has these fields at its top level, where other kinds have a spec. */
export const snapshotClassFields = resource(apiVersion, "VolumeSnapshotClass", {
  description: "Which driver takes a snapshot, and what becomes of it when its VolumeSnapshot is deleted.",
  scope: "Cluster",
  shortNames: ["vsclass", "vsclasses"],
  spec: z.object({ driver: name, deletionPolicy, parameters: z.record(z.string(), z.string()).optional() }),
  columns: [column("Driver", ".driver"), column("DeletionPolicy", ".deletionPolicy"), age],
});
export type VolumeSnapshotClass = KubeObject<typeof apiVersion, "VolumeSnapshotClass"> &
  ObjectOf<typeof snapshotClassFields>["spec"];
export const VolumeSnapshotClass: Kind<VolumeSnapshotClass> = {
  apiVersion,
  kind: "VolumeSnapshotClass",
  plural: snapshotClassFields.plural,
  namespaced: false,
};

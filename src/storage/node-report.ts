import type { LocalVolume } from "../kinds/local-volume.ts";
import { messageOf } from "../kube/errors.ts";
import { VolumeError } from "./volume-error.ts";

/** Where one node keeps its volumes. Every operation can be repeated. */
export interface Disks {
  /** Makes the volume unless it is there, and gives its size. */
  create(id: string, sizeBytes: number, claim: string): Promise<number>;
  sizeOf(id: string): Promise<number | undefined>;
  erase(id: string): Promise<void>;
}

export interface NodeReport {
  readonly capacityBytes?: number;
  readonly type: "Ready" | "Erased";
  readonly holds: boolean;
  readonly reason: string;
  readonly message: string;
}

/** A node's whole part in provisioning: makes its disks match the LocalVolume, and says what it found. */
export async function carryOut({ metadata: { name }, spec, status }: LocalVolume, disks: Disks): Promise<NodeReport> {
  const type = spec.stage === "Erasing" ? "Erased" : "Ready";
  try {
    if (type === "Erased") {
      await disks.erase(name);
      return { type, holds: true, reason: "Erased", message: "the file is gone" };
    }
    // An empty volume in place of a lost one would pass for a database with no rows.
    const isNew = spec.stage === "Requested" && status?.capacityBytes === undefined;
    const capacityBytes = isNew
      ? await disks.create(name, spec.sizeBytes, `${spec.claim.namespace}/${spec.claim.name}`)
      : await disks.sizeOf(name);
    if (capacityBytes === undefined) throw new VolumeError("Missing", "the node no longer has this volume's file");
    return { type, holds: true, reason: "Present", message: "the file is on the node", capacityBytes };
  } catch (error) {
    return {
      type,
      holds: false,
      reason: error instanceof VolumeError ? error.problem : "Failed",
      message: messageOf(error),
    };
  }
}

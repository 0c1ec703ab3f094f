/** A node's whole part: it makes its disks match each LocalVolume and LocalSnapshot, and says what it found. */
import type { LocalSnapshot } from "../../kinds/local-snapshot.ts";
import type { LocalVolume } from "../../kinds/local-volume.ts";
import { messageOf } from "../../kube/errors.ts";
import type { ConditionUpdate, Result } from "../../sdk/index.ts";
import type { Disks } from "../disks.ts";
import { VolumeError } from "../volume-error.ts";

const present = { status: true, reason: "Present" };

function failure(error: unknown): ConditionUpdate {
  return { status: false, reason: error instanceof VolumeError ? error.problem : "Failed", message: messageOf(error) };
}

async function erasure(erase: Promise<void>) {
  try {
    await erase;
    return { conditions: { Ready: null, Erased: { status: true, reason: "Erased" } } };
  } catch (error) {
    // It mostly waits for the kubelet, which unmounts a moment after the pod has gone.
    return { conditions: { Erased: failure(error) }, again: "2s" };
  }
}

export async function carryOut(
  { metadata: { name }, spec, status }: LocalVolume,
  disks: Disks,
  signal: AbortSignal,
): Promise<Result<typeof LocalVolume>> {
  if (spec.stage === "Erasing") return erasure(disks.erase(name));
  let capacityBytes = status?.capacityBytes;
  try {
    // An empty volume in place of a lost one would pass for a database with no rows.
    if (spec.stage === "Requested" && capacityBytes === undefined) {
      const origin = spec.snapshot === undefined ? undefined : { snapshot: spec.snapshot, signal };
      capacityBytes = await disks.create(name, spec.sizeBytes, `${spec.claim.namespace}/${spec.claim.name}`, origin);
    } else if ((await disks.sizeOf(name)) === undefined) {
      throw new VolumeError("Missing", "the node no longer has this volume's file");
    }
  } catch (error) {
    return { conditions: { Ready: failure(error) }, again: "30s" };
  }
  try {
    // The file grows first, so only the status can tell that the filesystem has followed.
    if (spec.sizeBytes > (capacityBytes ?? 0)) capacityBytes = await disks.grow(name, spec.sizeBytes);
  } catch (error) {
    return { status: { capacityBytes }, conditions: { Ready: present, Grown: failure(error) }, again: "10s" };
  }
  return { status: { capacityBytes }, conditions: { Ready: present, Grown: null }, again: "5m" };
}

export async function carryOutSnapshot(
  { metadata: { name }, spec, status }: LocalSnapshot,
  disks: Disks,
  signal: AbortSignal,
): Promise<Result<typeof LocalSnapshot>> {
  if (spec.stage === "Erasing") return erasure(disks.eraseSnapshot(name));
  // Each further try would hold the volume's writes for as long again.
  if (status?.conditions?.some(({ reason }) => reason === "TooSlow")) return {};
  try {
    if (status?.takenAt === undefined) await disks.takeSnapshot(name, spec.volume, spec.maxFreezeSeconds, signal);
    const taken = await disks.findSnapshot(name);
    if (!taken) throw new VolumeError("Missing", "the node no longer has this snapshot's file");
    return { status: taken, conditions: { Ready: present }, again: "5m" };
  } catch (error) {
    return { conditions: { Ready: failure(error) }, again: "30s" };
  }
}

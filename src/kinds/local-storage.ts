/** What the volume driver and the planner must agree on. */
import { type Quantity, toUnits } from "../kube/quantity.ts";

export const localDriver = "local.amarre.dev";
/** The planner's name for a node's room for local volumes, in bytes. No node reports it. */
export const localStorage = "amarre.dev/local-storage";
/** On a node's CSIStorageCapacity: how many snapshots its disk holds. */
export const snapshotCountAnnotation = `${localDriver}/snapshots`;

const [mebibyte, gibibyte] = [2 ** 20, 2 ** 30];
/** mkfs.xfs makes nothing smaller. */
const smallestBytes = 300 * mebibyte;
export const largestVolumeBytes = 2 ** 50;
/** What a new node's system and first images are taken to fill. */
const systemBytes = 5 * gibibyte;

/** The size of the volume that serves a request. */
export function volumeBytesFor(request: Quantity | undefined): number {
  return Math.max(smallestBytes, Math.ceil(toUnits(request ?? 0) / mebibyte) * mebibyte);
}

/** The part of a disk that volumes leave to the node's images and logs. */
export function keptBytesOf(diskBytes: number): number {
  return Math.min(0.15 * diskBytes, 5 * gibibyte);
}

/** The room to expect on a node that has published none. A NodeOverlay may state it. */
export function expectedRoomBytes(capacity: Readonly<Record<string, number>>): number {
  const { [localStorage]: stated, "ephemeral-storage": diskBytes } = capacity;
  if (stated !== undefined) return stated;
  return diskBytes ? Math.max(0, Math.floor(diskBytes - keptBytesOf(diskBytes) - systemBytes)) : largestVolumeBytes;
}

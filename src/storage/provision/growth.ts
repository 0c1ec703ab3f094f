import { largestVolumeBytes, volumeBytesFor } from "../../kinds/local-storage.ts";
import type { LocalVolume } from "../../kinds/local-volume.ts";
import type { PersistentVolume, PersistentVolumeClaim } from "../../kube/generated/core.ts";
import type { Stored } from "../../kube/kind.ts";
import { fromBytes, toUnits } from "../../kube/quantity.ts";

type Claim = Stored<PersistentVolumeClaim>;

export type Growth =
  | { readonly do: "askForSize"; readonly sizeBytes: number }
  | { readonly do: "tellClaim"; readonly claim: Claim; readonly capacity: string; readonly waiting?: string }
  | { readonly do: "tellPersistentVolume"; readonly of: Stored<PersistentVolume>; readonly capacity: string };

export const resizingCondition = "Resizing";

/**
 * The next write that brings a bound volume to its claim's size. The claim hears before the PersistentVolume, since a
 * kubelet that sees the volume larger than its claim tries to grow it too.
 */
export function nextGrowth(
  { spec, status }: LocalVolume,
  persistentVolume: Stored<PersistentVolume>,
  claim: Claim,
): Growth | undefined {
  const wantedBytes = volumeBytesFor(claim.spec?.resources?.requests?.storage);
  const isTooLarge = wantedBytes > largestVolumeBytes;
  const capacityBytes = status?.capacityBytes;
  if (capacityBytes === undefined || claim.status?.phase !== "Bound") return undefined;
  // A request that could not be met may be lowered again, down to the volume's size.
  const sizeBytes = Math.max(wantedBytes, capacityBytes);
  if (!isTooLarge && sizeBytes !== spec.sizeBytes) return { do: "askForSize", sizeBytes };

  const capacity = fromBytes(capacityBytes);
  const failure = status?.conditions?.find(({ type }) => type === "Grown")?.message;
  const cause = isTooLarge
    ? `the largest volume is ${fromBytes(largestVolumeBytes)}`
    : `node ${spec.nodeName} ${failure ? `cannot grow the volume: ${failure}` : "is growing the volume"}`;
  const waiting = wantedBytes > capacityBytes ? cause : undefined;
  const told = claim.status.conditions?.find(({ type }) => type === resizingCondition)?.message;
  if (toUnits(claim.status.capacity?.storage ?? 0) < capacityBytes || told !== waiting) {
    return { do: "tellClaim", claim, capacity, ...(waiting && { waiting }) };
  }
  const isBehind = toUnits(persistentVolume.spec?.capacity?.storage ?? 0) < capacityBytes;
  return isBehind ? { do: "tellPersistentVolume", of: persistentVolume, capacity } : undefined;
}

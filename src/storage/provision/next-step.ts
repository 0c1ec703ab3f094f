import type { LocalVolume } from "../../kinds/local-volume.ts";
import type { PersistentVolume, PersistentVolumeClaim } from "../../kube/generated/core.ts";
import type { Stored } from "../../kube/kind.ts";
import { pluginName } from "../driver.ts";
import { type Growth, nextGrowth } from "./growth.ts";
import { reclaimFinalizer } from "./persistent-volume.ts";
import { awaitsVolume, selectedNode } from "./request.ts";

/** Long enough for a new node to pull the plugin's image. */
export const answerTimeoutMs = 120_000;
/** Long enough for a Node that was deleted by mistake to register again and erase the file itself. */
export const goneNodeGraceMs = 60_000;

export interface Observed {
  readonly volume: LocalVolume;
  readonly persistentVolume: Stored<PersistentVolume> | undefined;
  /** The claim that the PersistentVolume names, or else the recorded one. It may be a later one of that name. */
  readonly claim: Stored<PersistentVolumeClaim> | undefined;
  readonly nodeExists: boolean;
  readonly nowMs: number;
}

/** Each step is one write, so a crash can fall only between two of them. */
export type Step =
  | { readonly do: "wait"; readonly atMostMs?: number }
  | { readonly do: "advance"; readonly to: LocalVolume["spec"]["stage"] }
  | { readonly do: "handBack"; readonly claim: Stored<PersistentVolumeClaim>; readonly reason: string }
  | { readonly do: "warn"; readonly claim: Stored<PersistentVolumeClaim>; readonly reason: string }
  | Growth
  | { readonly do: "createPersistentVolume" }
  | { readonly do: "deletePersistentVolume" | "releasePersistentVolume"; readonly of: Stored<PersistentVolume> }
  | { readonly do: "deleteRecord" | "releaseRecord" };

export function nextStep(observed: Observed): Step {
  switch (observed.volume.spec.stage) {
    case "Requested":
      return whileRequested(observed);
    case "Offering":
      // Even for a claim that has gone: an earlier attempt may yet land, and Kubernetes releases such a volume.
      return observed.persistentVolume ? { do: "advance", to: "Offered" } : { do: "createPersistentVolume" };
    case "Offered":
      return whileOffered(observed);
    case "Erasing":
      return whileErasing(observed);
  }
}

function waitingClaim({ volume: { spec }, claim }: Observed): Stored<PersistentVolumeClaim> | undefined {
  if (claim?.metadata.uid !== spec.claim.uid || !awaitsVolume(claim)) return undefined;
  const chosen = selectedNode(claim);
  return chosen === spec.nodeName || (chosen && spec.zone) ? claim : undefined;
}

const conditionOf = (volume: LocalVolume, type: "Ready" | "Erased") =>
  volume.status?.conditions?.find((condition) => condition.type === type);

function whileRequested(observed: Observed): Step {
  const { volume, nodeExists, nowMs } = observed;
  const claim = waitingClaim(observed);
  if (!claim || volume.metadata.deletionTimestamp) return { do: "advance", to: "Erasing" };
  const handBack = (why: string): Step => ({ do: "handBack", claim, reason: `node ${volume.spec.nodeName} ${why}` });
  if (!nodeExists) return handBack("is gone");
  const ready = conditionOf(volume, "Ready");
  if (ready?.status === "True") return { do: "advance", to: "Offering" };
  if (volume.spec.snapshot) {
    // No other node has the snapshot, and a large one takes long to copy.
    const reason = `node ${volume.spec.nodeName} cannot restore the snapshot: ${ready?.message}`;
    return ready ? { do: "warn", claim, reason } : { do: "wait" };
  }
  if (ready?.status === "False") return handBack(`cannot make the volume: ${ready.message}`);
  const atMostMs = Date.parse(volume.metadata.creationTimestamp ?? "") + answerTimeoutMs - nowMs;
  if (atMostMs > 0) return { do: "wait", atMostMs };
  return handBack(`did not answer in ${answerTimeoutMs / 1000} s; check its pod of the ${pluginName} DaemonSet`);
}

function whileOffered(observed: Observed): Step {
  const { volume, persistentVolume, claim } = observed;
  if (!persistentVolume) {
    if (volume.metadata.deletionTimestamp) return { do: "releaseRecord" };
    // Unless it was deleted before it could bind, the data is retained, and this record says where.
    return waitingClaim(observed) ? { do: "createPersistentVolume" } : { do: "wait" };
  }
  const { metadata, spec, status } = persistentVolume;
  const claimLives = claim !== undefined && claim.metadata.uid === spec?.claimRef?.uid;
  if (claimLives && claim.spec?.volumeName === metadata.name) {
    return nextGrowth(volume, persistentVolume, claim) ?? { do: "wait" };
  }
  if (status?.phase === "Bound") return { do: "wait" };
  // The phase lags behind an administrator who points claimRef at a new claim, which leaves it without a UID.
  const released = status?.phase === "Released" && spec?.claimRef?.uid !== undefined;
  if (released && spec?.persistentVolumeReclaimPolicy === "Delete") {
    // The deletion comes first and is conditional on this version, so that a late change of policy wins. Once it is
    // being deleted, no claim can bind to the volume.
    return metadata.deletionTimestamp
      ? { do: "advance", to: "Erasing" }
      : { do: "deletePersistentVolume", of: persistentVolume };
  }
  return metadata.deletionTimestamp && isHeld(persistentVolume)
    ? { do: "releasePersistentVolume", of: persistentVolume }
    : { do: "wait" };
}

function whileErasing({ volume, persistentVolume, nodeExists, nowMs }: Observed): Step {
  if (conditionOf(volume, "Erased")?.status !== "True") {
    if (nodeExists) return { do: "wait" };
    if (!volume.spec.erasingSince) return { do: "advance", to: "Erasing" };
    const atMostMs = Date.parse(volume.spec.erasingSince) + goneNodeGraceMs - nowMs;
    if (atMostMs > 0) return { do: "wait", atMostMs };
  }
  if (persistentVolume && isHeld(persistentVolume)) return { do: "releasePersistentVolume", of: persistentVolume };
  return volume.metadata.deletionTimestamp ? { do: "releaseRecord" } : { do: "deleteRecord" };
}

const isHeld = ({ metadata }: PersistentVolume): boolean => metadata.finalizers?.includes(reclaimFinalizer) ?? false;

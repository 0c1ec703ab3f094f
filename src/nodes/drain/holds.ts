import type { NodeClaim } from "../../kinds/node-claim.ts";
import { type Node, PersistentVolume, PersistentVolumeClaim, type Pod } from "../../kube/generated/core.ts";
import type { Cause } from "../../planner/result.ts";
import type { Stored } from "../../sdk/index.ts";
import { podsOn, type StandingContext, standingsOf } from "../standing.ts";

type Reader = Pick<StandingContext, "get" | "list">;

export interface Holds {
  readonly pods: readonly Stored<Pod>[];
  /** Local volumes whose data somebody wants. */
  readonly volumes: readonly Cause[];
  /** Local volumes that their owners have given up, and that are still to be erased. */
  readonly discarded: readonly Cause[];
  readonly doNotDisrupt: readonly Cause[];
}

/** What would be lost with a node. */
export function holdsOn(claim: NodeClaim | undefined, node: Node, context: Reader): Holds {
  const pods = podsOn(node, context);
  const pins = standingsOf([{ claim, node, pods }], context).get(node.metadata.name)?.pins ?? [];
  const local = pins.filter(({ rule }) => rule === "LocalVolume");
  const discarded = local.filter((pin) => isDiscarded(pin, context));
  return {
    pods,
    volumes: local.filter((pin) => !discarded.includes(pin)),
    discarded,
    doNotDisrupt: pins.filter(({ rule }) => rule === "DoNotDisrupt"),
  };
}

/** A dead node can erase nothing, so its volumes linger, and would keep it for ever. */
function isDiscarded({ object = "" }: Cause, { get }: Reader): boolean {
  const [kind, name = ""] = object.split("/");
  const { spec, status } = (kind === PersistentVolume.kind && get(PersistentVolume, name)) || {};
  if (spec?.persistentVolumeReclaimPolicy !== "Delete" || !spec.claimRef?.uid) return false;
  const claim = get(PersistentVolumeClaim, spec.claimRef.name ?? "", spec.claimRef.namespace);
  if (claim?.metadata.uid !== spec.claimRef.uid) return ["Released", "Failed"].includes(status?.phase ?? "");
  return claim.metadata.deletionTimestamp !== undefined;
}

import type { NodeClaim } from "../../kinds/node-claim.ts";
import { moveAnnotations } from "../../kinds/node-move.ts";

function listed({ metadata }: NodeClaim, annotation: string): string[] {
  return metadata.annotations?.[annotation]?.split(",").filter(Boolean) ?? [];
}

/** The NodeClaims that this one was launched to replace. None once that move has ended. */
export function replacedBy(claim: NodeClaim): string[] {
  return listed(claim, moveAnnotations.replaces);
}

/** The pods that it holds room for, each as `namespace/name`. */
export function heldFor(claim: NodeClaim): string[] {
  return listed(claim, moveAnnotations.heldFor);
}

/** Whether the claim stands beside one that it is to replace, and so does not count towards its pool's size yet. */
export function isSurge(claim: NodeClaim, claims: readonly NodeClaim[]): boolean {
  const names = replacedBy(claim);
  return (
    names.length > 0 && claims.some(({ metadata }) => names.includes(metadata.name) && !metadata.deletionTimestamp)
  );
}

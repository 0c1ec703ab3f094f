import type { Node } from "../../kube/generated/core.ts";

export interface Patient {
  /** Undefined while it is Ready. */
  readonly unreadyForMs: number | undefined;
  /** It is on its way out already. */
  readonly leaving: boolean;
}

export type RepairStep<P> =
  | { readonly node: P; readonly kind: "replace" }
  | { readonly node: P; readonly kind: "wait"; readonly forMs: number }
  | { readonly node: P; readonly kind: "brake"; readonly unready: number };

/** When more of a pool than this is down, the cause is likelier the network or the control plane than the machines. */
const mostUnreadyShare = 0.2;

export function unreadyForMs({ status }: Node, nowMs: number): number | undefined {
  const ready = status?.conditions?.find(({ type }) => type === "Ready");
  if (!ready || ready.status === "True") return undefined;
  return nowMs - (Date.parse(ready.lastTransitionTime ?? "") || nowMs);
}

/** What to do about each of a pool's initialised nodes that is not Ready. */
export function repairSteps<P extends Patient>(nodes: readonly P[], afterMs: number): RepairStep<P>[] {
  const unready = nodes.filter((node) => node.unreadyForMs !== undefined).length;
  const braked = unready > Math.ceil(nodes.length * mostUnreadyShare);
  return nodes.flatMap((node): RepairStep<P> | [] => {
    if (node.unreadyForMs === undefined || node.leaving) return [];
    if (node.unreadyForMs < afterMs) return { node, kind: "wait", forMs: afterMs - node.unreadyForMs };
    return braked ? { node, kind: "brake", unready } : { node, kind: "replace" };
  });
}

import type { NodePool } from "../../kinds/node-pool.ts";
import { durationMs } from "../../kube/duration.ts";
import { allowedDisruptions } from "../../planner/budgets.ts";
import { taintSettleMs } from "../claims.ts";

export interface PoolNode {
  /** It is initialised and handed to the scheduler. */
  readonly open: boolean;
  readonly deleting: boolean;
  readonly ready: boolean;
  /** It holds nothing that would be lost with it, and nothing pins it. */
  readonly removable: boolean;
  /** For how long that has been on record. */
  readonly removableForMs: number | undefined;
  readonly taintedForMs: number | undefined;
}

export type EmptyStep<N> =
  | { readonly node: N; readonly kind: "mark" | "unmark" | "taint" | "untaint" | "remove" }
  | { readonly node: N; readonly kind: "wait"; readonly forMs: number; readonly budget?: true };

/** A pod that is deleted and made again must find its node still there, whatever the pool says. */
const shortestEmptyMs = 10_000;
/** A budget's schedule can change the answer without any object changing. */
const budgetRecheckMs = 30_000;

/** What to do next about the empty nodes of one pool: record, wait, taint within the budget, look again, remove. */
export function emptySteps<N extends PoolNode>(
  { consolidateAfter, budgets }: NodePool["spec"]["disruption"],
  nodes: readonly N[],
  nowMs: number,
): EmptyStep<N>[] {
  const counted = nodes.filter(({ open }) => open);
  // A deleted node that its volume holds back is not tainted and serves on, perhaps for months: it uses no budget.
  const going = counted.filter(({ taintedForMs }) => taintedForMs !== undefined).length;
  const down = counted.filter(({ taintedForMs, ready }) => taintedForMs === undefined && !ready).length;
  let allowed = allowedDisruptions(budgets, { nodes: counted.length, disrupting: going }, "Empty", nowMs);
  const waitMs = consolidateAfter === "Never" ? undefined : Math.max(durationMs(consolidateAfter), shortestEmptyMs);

  const longestEmptyFirst = counted.toSorted((a, b) => (b.removableForMs ?? 0) - (a.removableForMs ?? 0));
  return longestEmptyFirst.flatMap((node): EmptyStep<N> | [] => {
    const { deleting, ready, removable, removableForMs, taintedForMs } = node;
    if (deleting) return [];
    if (!removable || waitMs === undefined) {
      if (removableForMs === undefined) return [];
      return { node, kind: taintedForMs === undefined ? "unmark" : "untaint" };
    }
    if (removableForMs === undefined) return { node, kind: "mark" };
    if (removableForMs < waitMs) return { node, kind: "wait", forMs: waitMs - removableForMs };
    if (taintedForMs !== undefined) {
      return taintedForMs < taintSettleMs
        ? { node, kind: "wait", forMs: taintSettleMs - taintedForMs }
        : { node, kind: "remove" };
    }
    // Nodes that are not Ready use up the budget, except for their own removal: they would block each other for ever.
    if (allowed <= (ready ? down : 0)) return { node, kind: "wait", forMs: budgetRecheckMs, budget: true };
    allowed--;
    return { node, kind: "taint" };
  });
}

import type { NodePool } from "../../kinds/node-pool.ts";
import { durationMs } from "../../kube/duration.ts";
import { allowedDisruptions } from "../../planner/budgets.ts";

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
/** For a binding that the scheduler decided before the taint to arrive. Cluster times are whole seconds. */
const settleMs = 2000;
/** A budget's schedule can change the answer without any object changing. */
const budgetRecheckMs = 30_000;

/** What to do next about the empty nodes of one pool: record, wait, taint within the budget, look again, remove. */
export function emptySteps<N extends PoolNode>(
  { consolidateAfter, budgets }: NodePool["spec"]["disruption"],
  nodes: readonly N[],
  nowMs: number,
): EmptyStep<N>[] {
  const counted = nodes.filter(({ open }) => open);
  const disrupting = counted.filter((node) => node.deleting || !node.ready || node.taintedForMs !== undefined).length;
  let allowed = allowedDisruptions(budgets, { nodes: counted.length, disrupting }, "Empty", nowMs);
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
      return taintedForMs < settleMs
        ? { node, kind: "wait", forMs: settleMs - taintedForMs }
        : { node, kind: "remove" };
    }
    // A node that is not Ready uses up the budget already, so it must not wait for a share of it.
    const permitted = ready
      ? allowed-- > 0
      : allowedDisruptions(budgets, { nodes: counted.length, disrupting: 0 }, "Empty", nowMs) >= disrupting;
    return permitted ? { node, kind: "taint" } : { node, kind: "wait", forMs: budgetRecheckMs, budget: true };
  });
}

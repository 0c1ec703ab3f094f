import { Cron } from "croner";
import { durationMs } from "../kube/duration.ts";
import type { SnapshotPool } from "./snapshot.ts";

export type Budget = SnapshotPool["disruption"]["budgets"][number];
export type DisruptionReason = NonNullable<Budget["reasons"]>[number];

/** How many more of a pool's nodes may be disrupted now. `disrupting` counts those that are deleting or not ready. */
export function allowedDisruptions(
  budgets: readonly Budget[],
  pool: { readonly nodes: number; readonly disrupting: number },
  reason: DisruptionReason,
  nowMs: number,
): number {
  const counts = budgets
    .filter((budget) => (budget.reasons?.includes(reason) ?? true) && isActive(budget, nowMs))
    .map(({ nodes }) => {
      const amount = Number.parseInt(nodes, 10);
      return nodes.endsWith("%") ? Math.ceil((amount * pool.nodes) / 100) : amount;
    });
  return Math.max(0, Math.min(pool.nodes, ...counts) - pool.disrupting);
}

function isActive({ schedule, duration }: Budget, nowMs: number): boolean {
  if (schedule === undefined || duration === undefined) return true;
  try {
    const start = new Cron(schedule, { utcOffset: 0 }).nextRun(new Date(nowMs - durationMs(duration)));
    return start !== null && start.getTime() <= nowMs;
  } catch {
    // A freeze with a slip in its schedule must not let nodes go.
    return true;
  }
}

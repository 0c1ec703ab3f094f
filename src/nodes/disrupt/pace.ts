import { Allowance } from "./allowance.ts";
import { dueOf, moveOf, type PoolFleet } from "./fleet.ts";
import { consolidationHold, holdOn, isRollProven, isSettled, rollHold } from "./holds.ts";

/** All that a decision depends on, in a form that can be compared. */
export interface Inputs {
  /** Pools, budgets, pauses, moves and drift: a change is answered at once. */
  readonly pressing: string;
  /** Pods, nodes and volumes, which in some clusters never stop changing. */
  readonly routine: string;
}

/** Such a cluster spends about a fifth of the time on plans. */
const restPerPlan = 4;
const longestRestMs = 30_000;
/** Prices, sold-out offerings and timed annotations change with no object changing. */
const refreshMs = 60_000;

/** Says when to decide again, since a decision takes a snapshot of the whole cluster. */
export class Pace {
  #last: { readonly inputs: Inputs; readonly tookMs: number; readonly atMs: number } | undefined;

  isDue({ pressing, routine }: Inputs, nowMs: number): boolean {
    if (this.#last?.inputs.pressing !== pressing) return true;
    const { inputs, tookMs, atMs } = this.#last;
    const restMs = Math.min(restPerPlan * tookMs, longestRestMs);
    return nowMs - atMs >= (inputs.routine === routine ? refreshMs + 10 * restMs : restMs);
  }

  decided(inputs: Inputs, tookMs: number, atMs: number): void {
    this.#last = { inputs, tookMs, atMs };
  }
}

/** `version` stands for what the pools do not show. */
export function inputsOf(fleets: readonly PoolFleet[], version: string, nowMs: number): Inputs {
  const pressing = fleets.map((fleet) => {
    const { pool, settings, members } = fleet;
    const allowance = new Allowance(fleet, nowMs);
    const budgets = [allowance.left("Empty"), allowance.left("Underutilized"), allowance.left("Drifted")];
    const going = [members.filter(moveOf).length, members.filter(({ claim }) => dueOf(claim, nowMs)).length];
    return [
      pool.metadata.generation,
      settings.pausedBy,
      budgets,
      going,
      rollHold(fleet, nowMs)?.reason,
      isRollProven(fleet),
    ];
  });
  const holds = fleets.map((fleet) =>
    fleet.members.map((member) => [
      isSettled(member) && holdOn(member, fleet, nowMs)?.reason,
      consolidationHold(member, fleet, nowMs)?.reason,
    ]),
  );
  return { pressing: pressing.join(), routine: [version, holds].join() };
}

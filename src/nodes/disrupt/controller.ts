import { NodeClaim } from "../../kinds/node-claim.ts";
import { Node, Pod } from "../../kube/generated/core.ts";
import { type Controller, Handover, loop, only } from "../../sdk/index.ts";
import { inParallel } from "../in-parallel.ts";
import type { Market } from "../market.ts";
import { needsNode } from "../pods.ts";
import type { Planner } from "../provision/planner-thread.ts";
import { Activity } from "./activity.ts";
import { Advance } from "./advance.ts";
import { Allowance } from "./allowance.ts";
import { decide, type Plans } from "./decide.ts";
import { dueOf, type Hold, moveOf, type PoolFleet } from "./fleet.ts";
import { consolidationHold, holdOn, isRollProven, isSettled, rollHold } from "./holds.ts";
import type { DisruptionMetrics } from "./metrics.ts";
import { type DisruptionContext, disruptionKinds, fleetsOf, snapshotFor, versionOf } from "./observe.ts";
import { Release } from "./release.ts";
import { report } from "./report.ts";
import { Restraint } from "./restraint.ts";
import { start } from "./start.ts";

/** Time alone changes the answer: a budget's schedule, expiry, `consolidateAfter`. Looking is cheap; planning is not. */
const lookMs = { busy: 1000, idle: 3000 };
/** Prices, sold-out offerings and timed annotations change with no object changing. */
const longestPlanGapMs = 60_000;
/** A cluster in which pods come and go all day spends at most a fifth of the time on plans that find nothing. */
const restPerPlanMs = 4;

/** Decides which nodes go, within their pools' budgets, and starts their moves. It alone takes from a budget. */
export function disruption(market: Market, planner: Planner, metrics: DisruptionMetrics): Controller {
  const [activity, release, restraint] = [new Activity(), new Release(), new Restraint()];
  let last = { inputs: "", atMs: Number.NEGATIVE_INFINITY, restMs: 0 };
  let holds: ReadonlyMap<string, Hold> = new Map();

  async function choose(fleets: readonly PoolFleet[], plans: Plans, context: DisruptionContext): Promise<boolean> {
    const [nowMs, beganMs] = [Date.now(), performance.now()];
    if (isAtRest(fleets)) restraint.noteRest(fleets, nowMs);
    const rest = restraint.holdAt(nowMs);
    const inputs = [versionOf(fleets, context), rest?.reason, ...fleets.map((fleet) => stateOf(fleet, nowMs))].join();
    const gapMs = inputs === last.inputs ? Math.max(longestPlanGapMs, 50 * last.restMs) : last.restMs;
    if (beganMs - last.atMs < gapMs || !fleets.some(({ members }) => members.some(isSettled))) return false;

    const decision = await decide({ fleets, snapshot: await snapshotFor(market, context), restraint: rest }, plans);
    const tookMs = performance.now() - beganMs;
    metrics.decided(tookMs);
    const stopped = new Map<string, Hold>();
    let hasStarted = false;
    await inParallel(decision.proposals, async (proposal) => {
      const hold = await start(proposal, market, context);
      for (const { member, reason } of proposal.nodes) {
        if (hold) stopped.set(member.name, hold);
        else if (reason === "Underutilized") restraint.noteMove();
      }
      if (!hold) metrics.started(proposal);
      hasStarted ||= !hold;
    });
    holds = new Map([...decision.holds, ...stopped]);
    last = { inputs, atMs: performance.now(), restMs: hasStarted ? 0 : restPerPlanMs * tookMs };
    return hasStarted;
  }

  return loop("disruption", {
    reads: disruptionKinds,
    writes: [
      only(NodeClaim, { verbs: ["create", "patch", "status", "delete"] }),
      only(Node, { verbs: ["patch"] }),
      only(Handover, { verbs: ["delete"] }),
    ],
    debounce: "500ms",
    timeout: "10m",
    async run(context) {
      const nowMs = Date.now();
      const fleets = fleetsOf(activity, nowMs, context);
      const waitingPods = context.list(Pod, { fields: { "spec.nodeName": "" } }).filter(needsNode).length;
      metrics.saw({ fleets, holds, waitingPods });
      const plans: Plans = (snapshot, options) => planner(snapshot, context.signal, options);
      const advance = new Advance(fleets, metrics, context);
      const hasSpares = await release.run(fleets, context);
      // Each step that changes a move ends the run, so that the next one counts the budgets afresh.
      const hasChanged =
        (await advance.dequeue(nowMs)) ||
        (await advance.check(() => snapshotFor(market, context), plans, nowMs)) ||
        (await choose(fleets, plans, context));
      if (hasChanged) return { again: 100 };
      const hasMore = await report(fleets, holds, nowMs, context);
      const isBusy = hasSpares || hasMore || fleets.some(({ members }) => members.some(moveOf));
      return fleets.some(({ members }) => members.length > 0) ? { again: isBusy ? lookMs.busy : lookMs.idle } : {};
    },
  });
}

function isAtRest(fleets: readonly PoolFleet[]): boolean {
  return fleets.every(({ members }) => members.every(isSettled));
}

/** All that a decision reads of a pool besides the objects in it. */
function stateOf(fleet: PoolFleet, nowMs: number): string {
  const allowance = new Allowance(fleet, nowMs);
  const members = fleet.members.map((member) => {
    if (!isSettled(member)) return moveOf(member)?.phase;
    const hold = holdOn(member, fleet, nowMs) ?? consolidationHold(member, fleet, nowMs);
    return `${hold?.reason} ${dueOf(member.claim, nowMs)?.reason}`;
  });
  const budgets = [allowance.left("Empty"), allowance.left("Underutilized"), allowance.left("Drifted")];
  return [fleet.pool.metadata.generation, rollHold(fleet, nowMs)?.reason, isRollProven(fleet), budgets, members].join();
}

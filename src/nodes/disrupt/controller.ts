import { NodeClaim } from "../../kinds/node-claim.ts";
import { Node, Pod } from "../../kube/generated/core.ts";
import { type Controller, Handover, loop, only } from "../../sdk/index.ts";
import { inParallel } from "../in-parallel.ts";
import type { Market } from "../market.ts";
import { needsNode } from "../pods.ts";
import type { Planner } from "../provision/planner-thread.ts";
import { Activity } from "./activity.ts";
import { Advance } from "./advance.ts";
import { decide } from "./decide.ts";
import { type Hold, moveOf, type PoolFleet } from "./fleet.ts";
import { isSettled } from "./holds.ts";
import type { DisruptionMetrics } from "./metrics.ts";
import { type DisruptionContext, disruptionKinds, fleetsOf, snapshotFor, versionOf } from "./observe.ts";
import { inputsOf, Pace } from "./pace.ts";
import { Release } from "./release.ts";
import { report } from "./report.ts";
import { Restraint } from "./restraint.ts";
import type { Plans } from "./round.ts";
import { start } from "./start.ts";
import { markSurplus } from "./surplus.ts";
import { noteUnrecorded } from "./unrecorded.ts";

/** Time alone changes the answer: a budget's schedule, expiry, `consolidateAfter`. Looking is cheap; planning is not. */
const lookMs = { busy: 1000, idle: 3000 };

/** Decides which nodes go, within their pools' budgets, and starts their moves. It alone takes from a budget. */
export function disruption(market: Market, planner: Planner, metrics: DisruptionMetrics): Controller {
  const [activity, pace, release, restraint] = [new Activity(), new Pace(), new Release(), new Restraint()];
  let holds: ReadonlyMap<string, Hold> = new Map();
  let surplus: ReadonlySet<string> = new Set();

  async function choose(fleets: readonly PoolFleet[], plans: Plans, context: DisruptionContext): Promise<boolean> {
    const [nowMs, beganMs] = [Date.now(), performance.now()];
    const terms = restraint.termsAt(fleets, nowMs);
    const inputs = inputsOf(fleets, `${versionOf(fleets, context)} ${JSON.stringify([...terms])}`, nowMs);
    if (!pace.isDue(inputs, beganMs) || !fleets.some(({ members }) => members.some(isSettled))) return false;

    const snapshot = { ...(await snapshotFor(market, context)), movedPods: restraint.movedPods(fleets) };
    const decision = await decide({ fleets, snapshot, terms, surplus }, plans);
    const tookMs = performance.now() - beganMs;
    metrics.decided(tookMs);
    surplus = decision.surplus;
    if (decision.proposals.length > 0) await markSurplus(fleets, surplus, context);
    const stopped = new Map<string, Hold>();
    let hasStarted = false;
    await inParallel(decision.proposals, async (proposal) => {
      const hold = await start(proposal, market, context);
      if (hold) {
        for (const { member } of proposal.nodes) stopped.set(member.name, hold);
        return;
      }
      if (proposal.nodes[0]?.reason === "Underutilized") restraint.noteMove(proposal, fleets, Date.now());
      metrics.started(proposal);
      hasStarted = true;
    });
    holds = new Map([...decision.holds, ...stopped]);
    pace.decided(inputs, tookMs, performance.now());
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
      if (await noteUnrecorded(fleets, context)) return { again: 100 };
      const hasSpares = await release.run(fleets, context);
      // Each step that changes a move ends the run, so that the next one counts the budgets afresh.
      const hasChanged =
        (await advance.dequeue(nowMs)) ||
        (await advance.check(() => snapshotFor(market, context), plans, nowMs)) ||
        (await choose(fleets, plans, context));
      if (hasChanged) return { again: 100 };
      await markSurplus(fleets, surplus, context);
      const hasMore = await report(fleets, holds, nowMs, context);
      const isBusy = hasSpares || hasMore || fleets.some(({ members }) => members.some(moveOf));
      return fleets.some(({ members }) => members.length > 0) ? { again: isBusy ? lookMs.busy : lookMs.idle } : {};
    },
  });
}

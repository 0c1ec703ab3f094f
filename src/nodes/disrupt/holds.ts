import { handoverOf } from "../../inventory/snapshot-evictions.ts";
import { type NodeClaim, plannedPodsOf } from "../../kinds/node-claim.ts";
import { moveAnnotations } from "../../kinds/node-move.ts";
import { minNodesOf } from "../../kinds/pool-size.ts";
import { durationMs } from "../../kube/duration.ts";
import { keyOf } from "../../kube/kind.ts";
import type { Cause } from "../../planner/result.ts";
import { trueCondition } from "../../sdk/index.ts";
import { toResources } from "../amounts.ts";
import { taintedAtMs } from "../claims.ts";
import { dueOf, type Hold, isReady, type Member, moveOf, type PoolFleet } from "./fleet.ts";
import { offersHandover } from "./handovers.ts";
import { isLeaving } from "./held-room.ts";
import { replacedBy } from "./replacements.ts";
import { replacementFailed, standingSetback } from "./setbacks.ts";
import { pauseMessage } from "./settings.ts";

/** A pod that is deleted and made again must find its node still there, whatever the pool says. */
const shortestQuietMs = 10_000;

/** Whether it has been handed to the scheduler, and is in no move. */
export function isSettled(member: Member): boolean {
  const { claim, node } = member;
  if (!node || !trueCondition(claim, "Initialized") || claim.metadata.deletionTimestamp) return false;
  return !moveOf(member) && !plannedPodsOf(claim) && replacedBy(claim).length === 0;
}

/** What stops any move of a settled node, apart from what the planner knows. */
export function holdOn(member: Member, { pool, settings }: PoolFleet, nowMs: number): Hold | undefined {
  if (settings.pausedBy) return { reason: "Paused", message: pauseMessage(settings.pausedBy) };
  if (member.node && taintedAtMs(member.node) !== undefined) {
    return { reason: "Disrupted", message: `something else has tainted Node/${member.name} for removal` };
  }
  const slow = member.pods.find(
    (pod) => offersHandover(pod) && (handoverOf(pod.metadata)?.seconds ?? 0) * 1000 > settings.handoverTimeoutMs,
  );
  if (slow) {
    const cap = `${moveAnnotations.handoverTimeout} of NodePool/${pool.metadata.name}`;
    return { reason: "HandoverTooLong", message: `moving Pod/${keyOf(slow.metadata)} would take longer than ${cap}` };
  }
  return standingSetback(member.claim, pool, nowMs);
}

/** What stops a node from going merely to save money. */
export function consolidationHold(member: Member, { pool }: PoolFleet, nowMs: number): Hold | undefined {
  const { consolidateAfter, consolidationPolicy } = pool.spec.disruption;
  const has = (setting: string): Hold => ({
    reason: "ConsolidationPolicy",
    message: `NodePool/${pool.metadata.name} has ${setting}`,
  });
  if (isFixed(pool)) return has("a fixed number of replicas");
  if (consolidateAfter === "Never") return has("consolidateAfter: Never");
  if (consolidationPolicy === "WhenEmpty" && member.pods.length > 0) return has("consolidationPolicy: WhenEmpty");
  const untilMs = member.activeAtMs + Math.max(durationMs(consolidateAfter), shortestQuietMs);
  if (untilMs <= nowMs) return undefined;
  const message = `a pod came or went lately, and NodePool/${pool.metadata.name} has consolidateAfter: ${consolidateAfter}`;
  return { reason: "ConsolidateAfter", message, untilMs };
}

export function isFixed({ spec }: PoolFleet["pool"]): boolean {
  return spec.replicas !== undefined;
}

/** Whether one more node going would take the pool below its minimum, and its limit leaves room for a surge node. */
export function needsSurge({ pool, members }: PoolFleet, chosen: readonly Member[]): boolean {
  const { nodes: limit = Number.POSITIVE_INFINITY } = toResources([pool.spec.limits]);
  const fewest = minNodesOf(pool) ?? 0;
  const staying = members.filter(
    (member) => !member.claim.metadata.deletionTimestamp && !isLeaving(member.claim) && !chosen.includes(member),
  );
  return staying.length <= fewest && fewest < limit;
}

/** A pool's drifted and expired nodes all wait while a replacement for one of them has just failed. */
export function rollHold({ pool, members }: PoolFleet, nowMs: number): Hold | undefined {
  for (const { claim, name } of members) {
    const { reason, move, message } = claim.status?.setback ?? {};
    if (reason !== replacementFailed || (move !== "Drifted" && move !== "Expired")) continue;
    const untilMs = dueOf(claim, nowMs) && standingSetback(claim, pool, nowMs)?.untilMs;
    if (!untilMs) continue;
    const next = `It is tried again at ${new Date(untilMs).toISOString()}, or when the NodePool is edited`;
    return { reason: "RollStopped", message: `the roll stopped at Node/${name}: ${message}. ${next}`, untilMs };
  }
  return undefined;
}

/** Whether a node that was launched since the latest drift has got Ready. Until one has, one node goes at a time. */
export function isRollProven({ members }: PoolFleet): boolean {
  const driftedAtMs = ({ claim }: Member): number =>
    Date.parse(trueCondition(claim, "Drifted")?.lastTransitionTime ?? "") || Number.POSITIVE_INFINITY;
  const firstMs = Math.min(...members.map(driftedAtMs));
  return members.some(
    (member) =>
      isReady(member) &&
      !trueCondition(member.claim, "Drifted") &&
      Date.parse(member.claim.metadata.creationTimestamp ?? "") >= firstMs,
  );
}

/**
 * Snapshots cannot keep a node that is due, nor can pods under a `terminationGracePeriod`. A volume and the node's own
 * annotation can.
 */
export function pinsInForce(pins: readonly Cause[], { spec }: NodeClaim, reason: string): Cause[] {
  if (reason !== "Drifted" && reason !== "Expired") return [...pins];
  const isForceful = spec.terminationGracePeriod !== undefined;
  const yields = ({ rule, object }: Cause): boolean =>
    rule === "DisruptionBudget" || rule === "BarePod" || (rule === "DoNotDisrupt" && object.startsWith("Pod/"));
  return pins.filter((pin) => pin.rule !== "LocalSnapshot" && !(isForceful && yields(pin)));
}

export function holdOfCause({ rule, message }: Cause): Hold {
  return { reason: rule, message };
}

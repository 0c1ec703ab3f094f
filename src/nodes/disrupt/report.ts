import { NodeClaim } from "../../kinds/node-claim.ts";
import { durationMs } from "../../kube/duration.ts";
import { type ConditionUpdate, type Stored, trueCondition } from "../../sdk/index.ts";
import { inParallel } from "../in-parallel.ts";
import { Allowance } from "./allowance.ts";
import { dueOf, type Hold, type Member, type PoolFleet } from "./fleet.ts";
import { consolidationHold, isSettled } from "./holds.ts";
import type { DisruptionContext } from "./observe.ts";
import { amend } from "./start.ts";

type Status = NonNullable<NodeClaim["status"]>;
type Condition = NonNullable<Status["conditions"]>[number];

/** So that a large fleet's status never holds up its moves. */
const mostWrites = 100;
/** A shorter `consolidateAfter` just starts again when the operator does. */
const recordedAfterMs = 60_000;

/** A node that only waits for its turn deserves no warning. */
const turns = ["RollStarting", "BudgetExhausted", "HandoverUnderWay"];

/** Says on each NodeClaim why its node stays. Returns whether some are still to be written. */
export async function report(
  fleets: readonly PoolFleet[],
  holds: ReadonlyMap<string, Hold>,
  nowMs: number,
  context: DisruptionContext,
): Promise<boolean> {
  const writes = fleets.flatMap((fleet) => {
    for (const fault of fleet.settings.faults)
      context.event("InvalidAnnotation", fault, { on: fleet.pool, warning: true });
    const { isIdle } = new Allowance(fleet, nowMs);
    return fleet.members.filter(isSettled).flatMap((member) => {
      // While a pool consolidates, what holds each of its other nodes changes with every pod that moves.
      const due = dueOf(member.claim, nowMs);
      const hold = isIdle || due ? holds.get(member.name) : undefined;
      if (due && hold && !turns.includes(hold.reason)) {
        const message = `Node ${member.name} should go, since ${due.message}, but ${hold.message}`;
        context.event("DisruptionBlocked", message, { on: member.claim, warning: true });
      }
      const changeOf = (claim: NodeClaim): Partial<Status> => ({
        ...(hold && conditionsFor({ ...member, claim: { ...member.claim, status: claim.status } }, fleet, hold, nowMs)),
        ...activityOf(member, fleet),
      });
      return Object.keys(changeOf(member.claim)).length > 0 ? { member, changeOf } : [];
    });
  });
  await inParallel(writes.slice(0, mostWrites), async ({ member, changeOf }) => {
    const write = (claim: Stored<NodeClaim>): Promise<unknown> =>
      context.patch(NodeClaim, claim, { status: changeOf(claim) }, { subresource: "status" });
    await amend(member, ({ status }) => !status?.move, write, context);
  });
  return writes.length > mostWrites;
}

function conditionsFor(member: Member, fleet: PoolFleet, hold: Hold, nowMs: number): Pick<Status, "conditions"> {
  const before = member.claim.status?.conditions ?? [];
  const isQuiet = consolidationHold(member, fleet, nowMs) === undefined && hold.reason !== "LocalVolume";
  const told = before.find(({ type }) => type === "Disrupting");
  const isTold = told?.status === "False" && told.reason === hold.reason && told.message === hold.message;
  const quiet = trueCondition(member.claim, "Consolidatable");
  if (isTold && isQuiet === (quiet !== undefined)) return {};
  const lastTransitionTime = new Date(nowMs).toISOString();
  const of = (type: Condition["type"], { status, reason, message = "" }: ConditionUpdate): Condition => ({
    type,
    status: status ? "True" : "False",
    reason,
    message,
    lastTransitionTime:
      (type === told?.type && told.status === "False" && told.lastTransitionTime) || lastTransitionTime,
  });
  return {
    conditions: [
      ...before.filter(({ type }) => type !== "Disrupting" && type !== "Consolidatable"),
      ...(isQuiet ? [quiet ?? of("Consolidatable", { status: true, reason: "Consolidatable" })] : []),
      of("Disrupting", { status: false, ...hold }),
    ],
  };
}

function activityOf({ claim, activeAtMs }: Member, { pool }: PoolFleet): Pick<Status, "lastPodEventTime"> {
  const { consolidateAfter } = pool.spec.disruption;
  const recordedMs = Date.parse(claim.status?.lastPodEventTime ?? "") || 0;
  const matters = recordedMs > 0 || (consolidateAfter !== "Never" && durationMs(consolidateAfter) > recordedAfterMs);
  return matters && activeAtMs - recordedMs > 10_000 ? { lastPodEventTime: new Date(activeAtMs).toISOString() } : {};
}

/** Removes the nodes that are empty, or whose pods cost less elsewhere. */
import { groupedBy } from "../../planner/collections.ts";
import type { Plan } from "../../planner/result.ts";
import type { Snapshot } from "../../planner/snapshot.ts";
import { expectedPods } from "./expected-pods.ts";
import { type Hold, handedFamiliesOf } from "./fleet.ts";
import { consolidationsOf, type Group } from "./groups.ts";
import { consolidationHold, holdOfCause } from "./holds.ts";
import { budgetHold, type Candidate, type Plans, type Round } from "./round.ts";

/** A budget of one could never merge two nodes. So this many are planned together, and then leave in turn. */
const smallestLookahead = 9;
const podExpected: Hold = {
  reason: "ConsolidateAfter",
  message: "a pod that waits for the scheduler is expected on it",
};

export function removeEmpty(round: Round): void {
  const empty = [...round.candidates.values()].filter(({ isEmpty }) => isEmpty);
  for (const candidate of empty.sort((a, b) => a.member.activeAtMs - b.member.activeAtMs)) {
    if (round.noteHold(candidate, savingHold(round, candidate) ?? budgetHold(candidate, "Empty"))) continue;
    round.propose({ nodes: [candidate.member.name], launches: [], moves: [] }, () => "Empty");
  }
}

export async function consolidate(round: Round, plans: Plans): Promise<void> {
  const mostRemovals = new Map<string, number>();
  const free = [...round.candidates.values()].filter((candidate) => {
    if (candidate.isEmpty) return false;
    const settling = round.situation.terms?.get(candidate.fleet.pool.metadata.name)?.hold;
    const hold = savingHold(round, candidate) ?? round.turnHold(candidate) ?? settling;
    return !round.noteHold(candidate, hold ?? budgetHold(candidate, "Underutilized"), !candidate.due);
  });
  const provision = (whole: Snapshot): Promise<Plan> => plans(whole, { mode: "provision" });
  const expected = free.length > 0 ? await expectedPods(round.situation.snapshot, provision) : [];
  const expecting = new Set(expected.map(({ plannedNode }) => plannedNode));
  const candidates = free.filter(
    (each) => !round.noteHold(each, expecting.has(each.member.name) ? podExpected : undefined, !each.due),
  );
  if (candidates.length === 0) return;
  for (const { fleet, allowance } of candidates) {
    mostRemovals.set(fleet.pool.metadata.name, Math.max(smallestLookahead, allowance.whole("Underutilized")));
  }
  const names = new Set(candidates.map(({ member }) => member.name));
  const snapshot = { ...round.snapshot, pods: [...round.snapshot.pods, ...expected] };
  await thinOut(round, candidates, snapshot, plans);
  if (round.proposals.length > 0) return;
  const plan = await plans(snapshot, { mode: "repack", mostRemovals, candidates: names });
  proposeFree(round, consolidationsOf(plan, round.snapshot));
  const causes = new Map(plan.keep.map(({ name, causes }) => [name, causes]));
  for (const candidate of candidates.filter(({ due, member }) => !due && round.candidates.has(member.name))) {
    const cause = causes.get(candidate.member.name)?.at(-1);
    round.noteHold(candidate, cause ? holdOfCause(cause) : budgetHold(candidate, "Underutilized"));
  }
}

/**
 * The scheduler scatters evicted pods over a loose fleet, where a replacement would be bought for the wrong ones. So
 * nodes first go without one. Between two nodes nothing scatters, and a database is not worth moving twice.
 */
async function thinOut(round: Round, all: readonly Candidate[], snapshot: Snapshot, plans: Plans): Promise<void> {
  const stateless = all.filter(({ member }) => handedFamiliesOf(member).length === 0);
  const loose = stateless.filter(({ fleet }) => fleet.members.length > 2);
  const names = loose.map(({ member }) => member.name);
  if (names.length === 0) return;
  const plan = await plans(snapshot, { mode: "repack", removalsOnly: true, candidates: new Set(names) });
  proposeFree(round, consolidationsOf(plan, round.snapshot));
  const removed = new Set(plan.remove.map(({ name }) => name));
  for (const own of groupedBy(loose, ({ fleet }) => fleet).values()) {
    const left = own.map(({ member }) => member.name).filter((name) => round.candidates.has(name));
    const isThinning = left.length < own.length;
    for (const name of left) if (isThinning && removed.has(name)) round.surplus.add(name);
  }
}

function proposeFree(round: Round, groups: readonly Group[]): void {
  const isFree = (each: Candidate): boolean => !budgetHold(each, "Underutilized") && !round.turnHold(each);
  for (const group of groups) {
    const own = group.nodes.flatMap((name) => round.candidates.get(name) ?? []);
    if (own.every(isFree)) round.propose(group, () => "Underutilized");
  }
}

function savingHold(round: Round, { member, fleet, pins }: Candidate): Hold | undefined {
  const pin = pins[0] ?? round.sizeHolds.get(member.name);
  return pin ? holdOfCause(pin) : consolidationHold(member, fleet, round.snapshot.nowMs);
}

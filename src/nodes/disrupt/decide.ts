import { keyOf } from "../../kube/kind.ts";
import { groupedBy } from "../../planner/collections.ts";
import { pinsOf, sizeHolds } from "../../planner/holds.ts";
import type { PlanOptions } from "../../planner/options.ts";
import type { Cause, Launch, Move, Plan } from "../../planner/result.ts";
import type { Snapshot } from "../../planner/snapshot.ts";
import { Allowance, isGoing } from "./allowance.ts";
import { expectedPods } from "./expected-pods.ts";
import {
  type Due,
  dueOf,
  type Hold,
  handedFamiliesOf,
  isInPhase,
  type Member,
  moveOf,
  type PoolFleet,
} from "./fleet.ts";
import { consolidationsOf, type Group, groupsOf } from "./groups.ts";
import { isLeaving, isVoluntary, type VoluntaryReason } from "./held-room.ts";
import {
  consolidationHold,
  holdOfCause,
  holdOn,
  isFixed,
  isRollProven,
  isSettled,
  needsSurge,
  pinsInForce,
  rollHold,
} from "./holds.ts";
import { replacedBy } from "./replacements.ts";
import type { Terms } from "./restraint.ts";

/** Nodes to move together. */
export interface Proposal {
  readonly nodes: readonly { readonly member: Member; readonly reason: VoluntaryReason; readonly queued: boolean }[];
  readonly launches: readonly Launch[];
  readonly moves: readonly Move[];
  /** A node that its pool's size calls for is replaced by its like, whatever it holds. */
  readonly likeForLike?: true;
}

export interface Decision {
  readonly proposals: readonly Proposal[];
  /** Why each settled node that was judged stays, by name. */
  readonly holds: ReadonlyMap<string, Hold>;
}

export interface Situation {
  readonly fleets: readonly PoolFleet[];
  /** With leaving nodes as deleted. */
  readonly snapshot: Snapshot;
  /** By pool. */
  readonly terms?: ReadonlyMap<string, Terms>;
}

export type Plans = (snapshot: Snapshot, options: PlanOptions) => Promise<Plan>;

/** A budget of one could never merge two nodes. So this many are planned together, and then leave in turn. */
const smallestLookahead = 9;
/** How many rounds of other nodes are tried when some that are due have nowhere to go. */
const mostRollPlans = 4;
const podExpected: Hold = {
  reason: "ConsolidateAfter",
  message: "a pod that waits for the scheduler is expected on it",
};

/** Which nodes start to move now, and why the others do not. Empty nodes first, then those that are due, then savings. */
export async function decide(situation: Situation, plans: Plans): Promise<Decision> {
  const round = new Round(situation);
  round.removeEmpty();
  await round.roll(plans);
  // The next snapshot will hold the room of these moves; this one would promise it twice.
  if (round.proposals.length === 0) await round.consolidate(plans);
  return round;
}

/** The queued nodes whose turn has come, and those whose turn will not come. */
export function nextInQueue(fleets: readonly PoolFleet[], nowMs: number): { start: Member[]; giveUp: Member[] } {
  const moving = movingFamiliesOf(fleets);
  const [start, giveUp]: [Member[], Member[]] = [[], []];
  for (const fleet of fleets) {
    const allowance = new Allowance(fleet, nowMs);
    for (const member of fleet.members.filter((each) => isInPhase(each, "Queued"))) {
      const [reason = "", families] = [moveOf(member)?.reason, handedFamiliesOf(member)];
      if (!isVoluntary(reason) || !allowance.allows(member, reason)) {
        if (!allowance.isTurningOver) giveUp.push(member);
      } else if (!families.some((family) => moving.has(family))) {
        allowance.take(member);
        for (const family of families) moving.set(family, member.name);
        start.push(member);
      }
    }
  }
  return { start, giveUp };
}

/** The workloads that are being handed over, each with the node that it leaves. */
function movingFamiliesOf(fleets: readonly PoolFleet[]): Map<string, string> {
  const going = fleets.flatMap(({ members }) => members).filter(isGoing);
  return new Map(going.flatMap((member) => handedFamiliesOf(member).map((family) => [family, member.name])));
}

/** The replacements of moves that were called off. One that is not Ready may never be, so no pod is planned onto it. */
function abandonedOf(fleets: readonly PoolFleet[]): Set<string> {
  const members = fleets.flatMap((fleet) => fleet.members);
  const named = new Set(members.flatMap((member) => (isLeaving(member.claim) && moveOf(member)?.replacements) || []));
  const abandoned = members.filter(({ claim }) => replacedBy(claim).length > 0 && !named.has(claim.metadata.name));
  return new Set(abandoned.map(({ name }) => name));
}

interface Candidate {
  readonly member: Member;
  readonly fleet: PoolFleet;
  readonly allowance: Allowance;
  readonly pins: readonly Cause[];
  readonly due: Due | undefined;
  readonly isEmpty: boolean;
}

class Round implements Decision {
  readonly proposals: Proposal[] = [];
  readonly holds = new Map<string, Hold>();
  readonly #situation: Situation;
  readonly #snapshot: Snapshot;
  /** By name, the nodes that may still be chosen. */
  readonly #candidates = new Map<string, Candidate>();
  readonly #moving: Map<string, string>;
  readonly #sizeHolds: ReadonlyMap<string, Cause>;

  constructor(situation: Situation) {
    const { fleets, snapshot } = situation;
    this.#situation = situation;
    // Pods that wait for a new node are provisioning's business, and must hold up no other pool.
    const pods = snapshot.pods.filter(({ node, plannedNode }) => node ?? plannedNode);
    const failed = abandonedOf(fleets);
    this.#snapshot = {
      ...snapshot,
      pods,
      pools: snapshot.pools.map((pool) => ({ ...pool, leastSaving: situation.terms?.get(pool.name)?.leastSaving })),
      nodes: snapshot.nodes.map((node) =>
        node.state === "starting" && failed.has(node.name) ? { ...node, state: "disrupted" } : node,
      ),
    };
    this.#sizeHolds = sizeHolds(snapshot);
    this.#moving = movingFamiliesOf(fleets);
    const nodes = new Map(snapshot.nodes.map((node) => [node.name, node]));
    const [bound, awaited] = [
      groupedBy(snapshot.pods, (set) => set.node),
      new Set(snapshot.pods.map((set) => set.plannedNode)),
    ];
    for (const fleet of fleets) {
      const allowance = new Allowance(fleet, snapshot.nowMs);
      for (const member of fleet.members.filter(isSettled)) {
        const { name, claim, pods } = member;
        const pins = pinsOf(nodes.get(name), bound.get(name) ?? []);
        const hold = holdOn(member, fleet, snapshot.nowMs);
        const due = dueOf(claim, snapshot.nowMs);
        if (hold) this.holds.set(name, hold);
        else if (!awaited.has(name))
          this.#candidates.set(name, { member, fleet, allowance, pins, due, isEmpty: pods.length === 0 });
      }
    }
  }

  removeEmpty(): void {
    const empty = [...this.#candidates.values()].filter(({ isEmpty }) => isEmpty);
    for (const candidate of empty.sort((a, b) => a.member.activeAtMs - b.member.activeAtMs)) {
      if (this.#noteHold(candidate, this.#savingHold(candidate) ?? budgetHold(candidate, "Empty"))) continue;
      this.#propose({ nodes: [candidate.member.name], launches: [], moves: [] }, () => "Empty");
    }
  }

  async roll(plans: Plans): Promise<void> {
    const all = [...this.#candidates.values()];
    let waiting = all.filter(({ due }) => due).sort((a, b) => (a.due?.sinceMs ?? 0) - (b.due?.sinceMs ?? 0));
    for (let tries = 0; tries < mostRollPlans; tries++) {
      const chosen = this.#nextToRoll(waiting);
      for (const { member } of chosen.filter(({ fleet }) => isFixed(fleet.pool))) {
        this.#propose({ nodes: [member.name], launches: [], moves: [] }, dueReason, { likeForLike: true });
      }
      const planned = chosen.filter(({ fleet }) => !isFixed(fleet.pool));
      if (planned.length === 0) return;
      const plan = await plans(this.#without(planned), { mode: "provision" });
      const stranded = planned.filter((candidate) => this.#noteHold(candidate, strandedHold(candidate.member, plan)));
      const names = planned.filter((each) => !stranded.includes(each)).map(({ member }) => member.name);
      // The placeable pods of a stranded node were given room too, which a new plan takes back.
      if (stranded.length === 0 || tries === mostRollPlans - 1) {
        const moves = plan.steps.flatMap((step) => step.moves);
        for (const group of groupsOf(names, moves, plan.launch)) {
          this.#propose(group, dueReason, this.#leavesPoolShort(group) ? { likeForLike: true } : {});
        }
        return;
      }
      waiting = waiting.filter((each) => !stranded.includes(each) && this.#candidates.has(each.member.name));
      if (tries === mostRollPlans - 2) waiting = await this.#likeliestFirst(waiting, plans);
    }
  }

  /** For the last try, so that nodes with nowhere to go cannot head the line for ever. One plan judges them all. */
  async #likeliestFirst(waiting: Candidate[], plans: Plans): Promise<Candidate[]> {
    const movable = waiting.filter(
      (each) => !isFixed(each.fleet.pool) && pinsInForce(each.pins, each.member.claim, dueReason(each)).length === 0,
    );
    if (movable.length < 2) return waiting;
    const { unschedulable } = await plans(this.#without(movable), { mode: "provision" });
    const placeless = new Set(unschedulable.map(({ pod }) => pod));
    const stranded = ({ member }: Candidate): number =>
      member.pods.filter(({ metadata }) => placeless.has(keyOf(metadata))).length;
    return [...waiting].sort((a, b) => stranded(a) - stranded(b));
  }

  async consolidate(plans: Plans): Promise<void> {
    const mostRemovals = new Map<string, number>();
    const free = [...this.#candidates.values()].filter((candidate) => {
      if (candidate.isEmpty) return false;
      const settling = this.#situation.terms?.get(candidate.fleet.pool.metadata.name)?.hold;
      const hold = this.#savingHold(candidate) ?? this.#turnHold(candidate) ?? settling;
      return !this.#noteHold(candidate, hold ?? budgetHold(candidate, "Underutilized"), !candidate.due);
    });
    const provision = (whole: Snapshot): Promise<Plan> => plans(whole, { mode: "provision" });
    const expected = free.length > 0 ? await expectedPods(this.#situation.snapshot, provision) : [];
    const expecting = new Set(expected.map(({ plannedNode }) => plannedNode));
    const candidates = free.filter(
      (each) => !this.#noteHold(each, expecting.has(each.member.name) ? podExpected : undefined, !each.due),
    );
    if (candidates.length === 0) return;
    for (const { fleet, allowance } of candidates) {
      mostRemovals.set(fleet.pool.metadata.name, Math.max(smallestLookahead, allowance.whole("Underutilized")));
    }
    const names = new Set(candidates.map(({ member }) => member.name));
    const snapshot = { ...this.#snapshot, pods: [...this.#snapshot.pods, ...expected] };
    const plan = await plans(snapshot, { mode: "repack", mostRemovals, candidates: names });
    for (const group of consolidationsOf(plan, this.#snapshot)) {
      const own = group.nodes.flatMap((name) => this.#candidates.get(name) ?? []);
      const isFree = (each: Candidate): boolean => !budgetHold(each, "Underutilized") && !this.#turnHold(each);
      if (own.every(isFree)) this.#propose(group, () => "Underutilized");
    }
    const causes = new Map(plan.keep.map(({ name, causes }) => [name, causes]));
    for (const candidate of candidates.filter(({ due, member }) => !due && this.#candidates.has(member.name))) {
      const cause = causes.get(candidate.member.name)?.at(-1);
      this.#noteHold(candidate, cause ? holdOfCause(cause) : budgetHold(candidate, "Underutilized"));
    }
  }

  /** As many as the budgets allow, with no two that hand over the same workload. */
  #nextToRoll(waiting: readonly Candidate[]): Candidate[] {
    const { nowMs } = this.#snapshot;
    const moving = new Map(this.#moving);
    const proposed = this.proposals.flatMap(({ nodes }) => nodes);
    const rolled = new Set(proposed.filter(({ reason }) => reason === "Drifted").map(({ member }) => member));
    return [...groupedBy(waiting, ({ fleet }) => fleet)].flatMap(([fleet, own]) => {
      const [stopped, isProven] = [rollHold(fleet, nowMs), isRollProven(fleet)];
      const trial = own[0]?.allowance.copy();
      let first = fleet.members.find((member) => moveOf(member)?.reason === "Drifted" || rolled.has(member))?.name;
      return own.filter((candidate) => {
        const { member, pins, allowance } = candidate;
        const reason = dueReason(candidate);
        const [pin] = pinsInForce(pins, member.claim, reason);
        const unproven = reason === "Drifted" && !isProven && first !== undefined ? firstOfRoll(first) : undefined;
        const hold = (pin && holdOfCause(pin)) ?? stopped ?? unproven ?? this.#turnHold(candidate, moving);
        if (this.#noteHold(candidate, hold ?? budgetHold({ ...candidate, allowance: trial ?? allowance }, reason)))
          return false;
        trial?.take(member);
        if (reason === "Drifted") first ??= member.name;
        for (const family of handedFamiliesOf(member)) moving.set(family, member.name);
        return true;
      });
    });
  }

  /** No pod is planned onto a node that is due or chosen itself, since it would have to move twice. */
  #without(chosen: readonly Candidate[]): Snapshot {
    const { nowMs, nodes } = this.#snapshot;
    const proposed = this.proposals.flatMap((proposal) => proposal.nodes);
    const gone = new Set(chosen.map(({ member }) => member.name));
    const due = this.#situation.fleets.flatMap(({ members }) => members.filter(({ claim }) => dueOf(claim, nowMs)));
    const closed = new Set([...due, ...proposed.map(({ member }) => member)].map(({ name }) => name));
    return {
      ...this.#snapshot,
      nodes: nodes.map((node) => {
        if (gone.has(node.name)) return { ...node, state: "deleting" };
        return closed.has(node.name) && node.state === "ready" ? { ...node, state: "disrupted" } : node;
      }),
    };
  }

  /** A group with no launch is one node. */
  #leavesPoolShort({ nodes: [name = ""], launches }: Group): boolean {
    const fleet = this.#candidates.get(name)?.fleet;
    if (!fleet || launches.length > 0) return false;
    const chosen = this.proposals.flatMap(({ nodes }) => nodes.map(({ member }) => member));
    return needsSurge(fleet, chosen);
  }

  #savingHold({ member, fleet, pins }: Candidate): Hold | undefined {
    const pin = pins[0] ?? this.#sizeHolds.get(member.name);
    return pin ? holdOfCause(pin) : consolidationHold(member, fleet, this.#snapshot.nowMs);
  }

  #turnHold({ member }: Candidate, moving: ReadonlyMap<string, string> = this.#moving): Hold | undefined {
    const family = handedFamiliesOf(member).find((each) => moving.has(each));
    if (family === undefined) return undefined;
    const message = `${family} makes one move at a time, and is leaving Node/${moving.get(family)}`;
    return { reason: "HandoverUnderWay", message };
  }

  /** Returns whether there is one. */
  #noteHold({ member }: Candidate, hold: Hold | undefined, isTold = true): boolean {
    if (hold && isTold) this.holds.set(member.name, hold);
    return hold !== undefined;
  }

  /** Those of the group's nodes that cannot start yet are queued. */
  #propose(group: Group, reasonOf: (candidate: Candidate) => VoluntaryReason, more: Partial<Proposal> = {}): void {
    const nodes = group.nodes.flatMap((name) => {
      const candidate = this.#candidates.get(name);
      if (!candidate) return [];
      const { member, allowance } = candidate;
      const reason = reasonOf(candidate);
      const queued = !allowance.allows(member, reason) || this.#turnHold(candidate) !== undefined;
      if (queued) allowance.queue();
      else allowance.take(member);
      for (const family of queued ? [] : handedFamiliesOf(member)) this.#moving.set(family, name);
      this.#candidates.delete(name);
      this.holds.delete(name);
      return { member, reason, queued };
    });
    this.proposals.push({ nodes, launches: group.launches, moves: group.moves, ...more });
  }
}

function dueReason({ due }: Candidate): VoluntaryReason {
  return due?.reason ?? "Drifted";
}

function budgetHold({ member, fleet, allowance }: Candidate, reason: VoluntaryReason): Hold | undefined {
  if (allowance.allows(member, reason)) return undefined;
  const message = `the budgets of NodePool/${fleet.pool.metadata.name} let no further node go now for the reason ${reason}`;
  return { reason: "BudgetExhausted", message };
}

function firstOfRoll(node: string): Hold {
  return { reason: "RollStarting", message: `the roll waits to see the replacement for Node/${node} get Ready` };
}

/** The first of the node's pods for which the plan has no place. */
export function strandedHold({ pods }: Member, { unschedulable }: Plan): Hold | undefined {
  const own = new Set(pods.map(({ metadata }) => keyOf(metadata)));
  const stranded = unschedulable.find(({ pod }) => own.has(pod));
  return stranded && { reason: "NoRoom", message: `Pod/${stranded.pod} would have no place: ${stranded.reason}` };
}

import { groupedBy } from "../../planner/collections.ts";
import { pinsOf, sizeHolds } from "../../planner/holds.ts";
import type { PlanOptions } from "../../planner/options.ts";
import type { Cause, Launch, Move, Plan } from "../../planner/result.ts";
import type { Snapshot } from "../../planner/snapshot.ts";
import { Allowance } from "./allowance.ts";
import { type Due, dueOf, type Hold, handedFamiliesOf, type Member, moveOf, type PoolFleet } from "./fleet.ts";
import type { Group } from "./groups.ts";
import { isLeaving, type VoluntaryReason } from "./held-room.ts";
import { holdOn, isSettled } from "./holds.ts";
import { movingFamiliesOf } from "./queue.ts";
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
  /** The nodes that are to go in later rounds. */
  readonly surplus: ReadonlySet<string>;
}

export interface Situation {
  readonly fleets: readonly PoolFleet[];
  /** With leaving nodes as deleted. */
  readonly snapshot: Snapshot;
  /** By pool. */
  readonly terms?: ReadonlyMap<string, Terms>;
  /** As last decided. */
  readonly surplus?: ReadonlySet<string>;
}

export type Plans = (snapshot: Snapshot, options: PlanOptions) => Promise<Plan>;

/** The replacements of moves that were called off. One that is not Ready may never be, so no pod is planned onto it. */
function abandonedOf(fleets: readonly PoolFleet[]): Set<string> {
  const members = fleets.flatMap((fleet) => fleet.members);
  const named = new Set(members.flatMap((member) => (isLeaving(member.claim) && moveOf(member)?.replacements) || []));
  const abandoned = members.filter(({ claim }) => replacedBy(claim).length > 0 && !named.has(claim.metadata.name));
  return new Set(abandoned.map(({ name }) => name));
}

export interface Candidate {
  readonly member: Member;
  readonly fleet: PoolFleet;
  readonly allowance: Allowance;
  readonly pins: readonly Cause[];
  readonly due: Due | undefined;
  readonly isEmpty: boolean;
}

/** A decision in the making. */
export class Round implements Decision {
  readonly proposals: Proposal[] = [];
  readonly holds = new Map<string, Hold>();
  readonly surplus = new Set<string>();
  readonly situation: Situation;
  readonly snapshot: Snapshot;
  /** By name, the nodes that may still be chosen. */
  readonly candidates = new Map<string, Candidate>();
  readonly moving: Map<string, string>;
  readonly sizeHolds: ReadonlyMap<string, Cause>;

  constructor(situation: Situation) {
    const { fleets, snapshot } = situation;
    this.situation = situation;
    // Pods that wait for a new node are provisioning's business, and must hold up no other pool.
    const pods = snapshot.pods.filter(({ node, plannedNode }) => node ?? plannedNode);
    const failed = abandonedOf(fleets);
    this.snapshot = {
      ...snapshot,
      pods,
      pools: snapshot.pools.map((pool) => ({ ...pool, leastSaving: situation.terms?.get(pool.name)?.leastSaving })),
      nodes: snapshot.nodes.map((node) =>
        node.state === "starting" && failed.has(node.name) ? { ...node, state: "disrupted" } : node,
      ),
    };
    this.sizeHolds = sizeHolds(snapshot);
    this.moving = movingFamiliesOf(fleets);
    const nodes = new Map(snapshot.nodes.map((node) => [node.name, node]));
    const [bound, awaited] = [
      groupedBy(snapshot.pods, (set) => set.node),
      new Set(snapshot.pods.map((set) => set.plannedNode)),
    ];
    for (const fleet of fleets) {
      const allowance = new Allowance(fleet, snapshot.nowMs);
      const isSettling = situation.terms?.get(fleet.pool.metadata.name)?.hold !== undefined;
      for (const member of fleet.members.filter(isSettled)) {
        const { name, claim, pods } = member;
        if (isSettling && situation.surplus?.has(name)) this.surplus.add(name);
        const pins = pinsOf(nodes.get(name), bound.get(name) ?? []);
        const hold = holdOn(member, fleet, snapshot.nowMs);
        const due = dueOf(claim, snapshot.nowMs);
        if (hold) this.holds.set(name, hold);
        else if (!awaited.has(name))
          this.candidates.set(name, { member, fleet, allowance, pins, due, isEmpty: pods.length === 0 });
      }
    }
  }

  turnHold({ member }: Candidate, moving: ReadonlyMap<string, string> = this.moving): Hold | undefined {
    const family = handedFamiliesOf(member).find((each) => moving.has(each));
    if (family === undefined) return undefined;
    const message = `${family} makes one move at a time, and is leaving Node/${moving.get(family)}`;
    return { reason: "HandoverUnderWay", message };
  }

  /** Returns whether there is one. */
  noteHold({ member }: Candidate, hold: Hold | undefined, isTold = true): boolean {
    if (hold && isTold) this.holds.set(member.name, hold);
    return hold !== undefined;
  }

  /** Those of the group's nodes that cannot start yet are queued. */
  propose(group: Group, reasonOf: (candidate: Candidate) => VoluntaryReason, more: Partial<Proposal> = {}): void {
    const nodes = group.nodes.flatMap((name) => {
      const candidate = this.candidates.get(name);
      if (!candidate) return [];
      const { member, allowance } = candidate;
      const reason = reasonOf(candidate);
      const queued = !allowance.allows(member, reason) || this.turnHold(candidate) !== undefined;
      if (queued) allowance.queue();
      else allowance.take(member);
      for (const family of queued ? [] : handedFamiliesOf(member)) this.moving.set(family, name);
      this.candidates.delete(name);
      this.holds.delete(name);
      return { member, reason, queued };
    });
    this.proposals.push({ nodes, launches: group.launches, moves: group.moves, ...more });
  }
}

export function budgetHold({ member, fleet, allowance }: Candidate, reason: VoluntaryReason): Hold | undefined {
  if (allowance.allows(member, reason)) return undefined;
  const message = `the budgets of NodePool/${fleet.pool.metadata.name} let no further node go now for the reason ${reason}`;
  return { reason: "BudgetExhausted", message };
}

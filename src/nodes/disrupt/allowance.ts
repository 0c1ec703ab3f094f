import { allowedDisruptions, type DisruptionReason } from "../../planner/budgets.ts";
import { trueCondition } from "../../sdk/index.ts";
import { taintedAtMs } from "../claims.ts";
import { isInPhase, isReady, type Member, moveOf, type PoolFleet } from "./fleet.ts";
import type { VoluntaryReason } from "./held-room.ts";
import { replacedBy } from "./replacements.ts";

/** What one pool's budgets still allow. Expiry has no reason of its own in a budget, and counts as drift. */
export class Allowance {
  readonly #fleet: PoolFleet;
  readonly #nowMs: number;
  readonly #nodes: number;
  #going: number;
  #down: number;
  #queued: number;

  constructor(fleet: PoolFleet, nowMs: number) {
    const { members } = fleet;
    const names = new Set(members.map(({ claim }) => claim.metadata.name));
    // Replacements would otherwise raise a percentage while the nodes that they replace still stand or drain.
    const isExtra = ({ claim }: Member): boolean => replacedBy(claim).some((name) => names.has(name));
    const counted = members.filter(
      (member) => trueCondition(member.claim, "Initialized") && (!isExtra(member) || member.pods.length > 0),
    );
    this.#fleet = fleet;
    this.#nowMs = nowMs;
    this.#nodes = counted.filter((member) => !isExtra(member)).length;
    this.#going = counted.filter(isGoing).length;
    this.#down = counted.filter((member) => !isGoing(member) && !isReady(member)).length;
    this.#queued = counted.filter((member) => isInPhase(member, "Queued")).length;
  }

  /** To try choices on. */
  copy(): Allowance {
    const copy = new Allowance(this.#fleet, this.#nowMs);
    [copy.#going, copy.#down, copy.#queued] = [this.#going, this.#down, this.#queued];
    return copy;
  }

  get isIdle(): boolean {
    return this.#going + this.#queued === 0;
  }

  /** Whether some node is on its way out, and will give its share back. */
  get isTurningOver(): boolean {
    return this.#going > 0;
  }

  /** With no node down or going. */
  whole(reason: VoluntaryReason): number {
    const named: DisruptionReason = reason === "Expired" ? "Drifted" : reason;
    return allowedDisruptions(
      this.#fleet.pool.spec.disruption.budgets,
      { nodes: this.#nodes, disrupting: 0 },
      named,
      this.#nowMs,
    );
  }

  /** For new moves of nodes that are Ready. Queued ones come first. */
  left(reason: VoluntaryReason): number {
    return Math.max(0, this.whole(reason) - this.#going - this.#down - this.#queued);
  }

  /** Nodes that are not Ready use up the budget, except for their own removal: they would block each other for ever. */
  allows(member: Member, reason: VoluntaryReason): boolean {
    const ahead = isInPhase(member, "Queued") ? 0 : this.#queued;
    return this.whole(reason) > this.#going + ahead + (isReady(member) ? this.#down : 0);
  }

  /** Whether the node could not go even if it were the only one. */
  isClosedTo(member: Member, reason: VoluntaryReason): boolean {
    return this.whole(reason) <= (isReady(member) ? this.#down : 0);
  }

  take(member: Member): void {
    this.#going++;
    if (!isReady(member)) this.#down--;
    if (isInPhase(member, "Queued")) this.#queued--;
  }

  queue(): void {
    this.#queued++;
  }
}

/** A deleted node that its volume holds back is not tainted and serves on, perhaps for months: it uses no budget. */
export function isGoing(member: Member): boolean {
  const { claim, node } = member;
  if (!claim.metadata.deletionTimestamp) return moveOf(member) !== undefined && !isInPhase(member, "Queued");
  const drained = claim.status?.conditions?.find(({ type }) => type === "Drained");
  const isHeld = drained?.reason === "LocalVolume" && node !== undefined && taintedAtMs(node) === undefined;
  return !isHeld;
}

import { keyOf } from "../../kube/kind.ts";
import { groupedBy, sumOf } from "../../planner/collections.ts";
import { isGoing } from "./allowance.ts";
import { type Hold, hourlyPriceOf, type Member, type PoolFleet } from "./fleet.ts";
import { familyOf } from "./held-room.ts";
import { isSettled } from "./holds.ts";

const firstRestMs = 60_000;
const longestRestMs = 24 * 3_600_000;
/** Rounds that may fail to save before any rest. */
const forgiven = 2;

/** Whether no move is under way and no node is starting. A deleted node that its volume holds back is not moving. */
export function isAtRest(fleets: readonly PoolFleet[]): boolean {
  const isStill = (member: Member): boolean =>
    member.claim.metadata.deletionTimestamp ? !isGoing(member) : isSettled(member);
  return fleets.every(({ members }) => members.every(isStill));
}

/**
 * The scheduler has the last word on where evicted pods go. If it keeps undoing what a plan saves, the same pods would
 * be evicted for ever. So consolidation rests, longer each time, until it saves or the workloads change.
 */
export class Restraint {
  #workloads = "";
  #lowest = Number.POSITIVE_INFINITY;
  #fruitless = 0;
  #hasMoved = false;
  #untilMs = 0;

  /** Call when a consolidation starts. */
  noteMove(): void {
    this.#hasMoved = true;
  }

  /** Call when the fleets are at rest. */
  noteRest(fleets: readonly PoolFleet[], nowMs: number): void {
    const members = fleets.flatMap(({ members }) => members);
    const families = groupedBy(
      members.flatMap(({ pods }) => pods),
      ({ metadata }) => familyOf(keyOf(metadata)),
    );
    const counts = [...families].map(([family, pods]) => `${family}=${pods.length}`).sort();
    const workloads = [...counts, ...fleets.map(({ pool }) => pool.metadata.generation)].join();
    const cost = sumOf(members, ({ claim }) => hourlyPriceOf(claim));
    if (workloads !== this.#workloads || cost < this.#lowest - 1e-9) {
      [this.#workloads, this.#lowest, this.#fruitless, this.#untilMs] = [workloads, cost, 0, 0];
    } else if (this.#hasMoved && ++this.#fruitless > forgiven) {
      this.#untilMs = nowMs + Math.min(firstRestMs * 4 ** (this.#fruitless - forgiven - 1), longestRestMs);
    }
    this.#hasMoved = false;
  }

  holdAt(nowMs: number): Hold | undefined {
    if (nowMs >= this.#untilMs) return undefined;
    const until = new Date(this.#untilMs).toISOString();
    const message = `${this.#fruitless} rounds of consolidation in a row saved nothing, so it rests until ${until} or until the workloads change`;
    return { reason: "Resting", message, untilMs: this.#untilMs };
  }
}

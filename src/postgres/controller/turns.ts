import { keyOf } from "../../kube/kind.ts";
import { isSettled, type Observed } from "./observed.ts";
import { suspension } from "./suspension.ts";
import { nextToReplace } from "./updates.ts";

/** A Cluster that holds a turn is looked at every few seconds, so after this long it has been deleted. */
const forgottenMs = 120_000;
const longestSpecTurnMs = 600_000;

/**
 * After an upgrade of Amarre, lets one Cluster at a time replace its pods. An agent that does not start thus stops the
 * upgrade at one replica of one Cluster. Clusters whose pods differ in more than the agent, as when a person has changed
 * the spec, have a queue of their own, which a stuck one holds up only for a while.
 *
 * It only paces, so it is kept in memory: a restart of the operator lets one more Cluster begin.
 */
export class Turns {
  readonly #holders = new Map<"agent" | "spec", { readonly key: string; readonly sinceMs: number; seenMs: number }>();

  /** Undefined if the Cluster needs no turn. */
  ask(observed: Observed, nowMs: number): "granted" | "waiting" | undefined {
    const key = keyOf(observed.cluster.metadata);
    const next = suspension(observed) ? undefined : nextToReplace(observed);
    const queue = next?.oldAgent ? (next.outdated ? "spec" : "agent") : undefined;
    const isOver = suspension(observed) !== undefined || (!queue && isSettled(observed));
    for (const [name, holder] of this.#holders) {
      const expired =
        nowMs - holder.seenMs > forgottenMs || (name === "spec" && nowMs - holder.sinceMs > longestSpecTurnMs);
      if (expired || (holder.key === key && isOver)) this.#holders.delete(name);
      else if (holder.key === key) {
        holder.seenMs = nowMs;
        return "granted";
      }
    }
    if (!queue) return undefined;
    if (this.#holders.has(queue) || !isSettled(observed)) return "waiting";
    this.#holders.set(queue, { key, sinceMs: nowMs, seenMs: nowMs });
    return "granted";
  }
}

import type { NodeClaim } from "../../kinds/node-claim.ts";
import type { Pod } from "../../kube/generated/core.ts";
import { trueCondition } from "../../sdk/index.ts";

interface Seen {
  readonly pods: string;
  readonly atMs: number;
}

/** When a pod last came to each node or left it, which is when `consolidateAfter` starts. */
export class Activity {
  #before = new Map<string, Seen>();
  #now = new Map<string, Seen>();

  /** Forgets the nodes that are not shown again before the next call. */
  nextRound(): void {
    [this.#before, this.#now] = [this.#now, new Map()];
  }

  activeAtMs(claim: NodeClaim, pods: readonly Pod[], nowMs: number): number {
    const { uid = "" } = claim.metadata;
    const names = pods
      .map(({ metadata }) => metadata.uid?.slice(0, 8))
      .sort()
      .join("");
    const seen = this.#before.get(uid);
    const times = [claim.status?.lastPodEventTime, trueCondition(claim, "Initialized")?.lastTransitionTime];
    // After a restart the record stands in for memory. With no record, a pod may have left a moment ago.
    if (!seen) times.push(...pods.map((pod) => trueCondition(pod, "PodScheduled")?.lastTransitionTime));
    const isNews = seen ? seen.pods !== names : claim.status?.lastPodEventTime === undefined;
    const atMs = Math.max(isNews ? nowMs : (seen?.atMs ?? 0), ...times.map((time) => Date.parse(time ?? "") || 0));
    this.#now.set(uid, { pods: names, atMs });
    return atMs;
  }
}

import type { Authority } from "../protocol/authority.ts";
import { timing } from "../protocol/timing.ts";

const forgottenMs = 60_000;

/**
 * Keeps the operator from writing about a Cluster while its primary hands over. No client can commit then, and each write
 * would compete with the agents' own. A pod's label would also use up the one change a second that kube-proxy takes.
 */
export class Lulls {
  readonly #lulls = new Map<string, { readonly epoch: number; readonly sinceMs: number }>();

  /** For how much longer to leave the Cluster alone. An election that drags on is reported as any other. */
  remainingMs(uid: string, { epoch, election, successor }: Authority, nowMs: number): number {
    for (const [key, { sinceMs }] of this.#lulls) if (nowMs - sinceMs > forgottenMs) this.#lulls.delete(key);
    const begins = election?.planned && successor !== undefined && this.#lulls.get(uid)?.epoch !== epoch;
    if (begins) this.#lulls.set(uid, { epoch, sinceMs: nowMs });
    const lull = this.#lulls.get(uid);
    return lull?.epoch === epoch ? Math.max(0, lull.sinceMs + timing.lullMs - nowMs) : 0;
  }
}

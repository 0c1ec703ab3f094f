const idleMs = 1000;
const longestMs = 10_000;

/** Gathers pods that arrive together, so that they share nodes: a batch closes after 1 s of quiet, or 10 s. */
export class Batch {
  #known = new Set<string>();
  #openedAtMs: number | undefined;
  #grewAtMs = 0;

  /** How much longer to wait for more pods. Undefined when no pod has arrived since the last batch closed. */
  remainingMs(podUids: readonly string[], nowMs: number): number | undefined {
    if (podUids.some((uid) => !this.#known.has(uid))) {
      this.#openedAtMs ??= nowMs;
      this.#grewAtMs = nowMs;
    }
    this.#known = new Set(podUids);
    if (podUids.length === 0) this.close();
    if (this.#openedAtMs === undefined) return undefined;
    return Math.max(0, Math.min(this.#grewAtMs + idleMs, this.#openedAtMs + longestMs) - nowMs);
  }

  close(): void {
    this.#openedAtMs = undefined;
  }
}

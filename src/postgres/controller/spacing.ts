/** The heir has only just joined: its Services, its voters and the status are still being written. */
const settleMs = 2000;
/** A switchover, and the writes that follow it. */
const apartMs = 5000;
const forgottenMs = 30_000;

/**
 * Gives each switchover that leaves a node without a deadline a quiet moment of its own. Primaries that stopped together
 * would share the node's disk for their last checkpoints, and the one change a second that kube-proxy takes.
 *
 * It only paces, so it is kept in memory.
 */
export class Spacing {
  readonly #slots = new Map<string, { readonly node: string; readonly atMs: number }>();

  /** For how much longer the Cluster's primary stays on `node`. The first call books its moment. */
  remainingMs(uid: string, node: string, nowMs: number): number {
    for (const [key, { atMs }] of this.#slots) if (nowMs - atMs > forgottenMs) this.#slots.delete(key);
    let slot = this.#slots.get(uid);
    if (slot?.node !== node) {
      const taken = [...this.#slots.values()].filter((other) => other.node === node);
      slot = { node, atMs: Math.max(nowMs + settleMs, ...taken.map(({ atMs }) => atMs + apartMs)) };
      this.#slots.set(uid, slot);
    }
    return Math.max(0, slot.atMs - nowMs);
  }
}

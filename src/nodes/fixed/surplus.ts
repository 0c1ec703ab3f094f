/** A node of a pool that has too many. */
export interface Candidate {
  readonly name: string;
  readonly zone: string | undefined;
  readonly createdMs: number;
  readonly ready: boolean;
  /** It has drifted, or is being moved off. */
  readonly leaving: boolean;
  /** Pods that would have to move. */
  readonly pods: number;
  /** A pod of its own would hold up the drain, or a copy would. */
  readonly slow: boolean;
  /** It holds a local volume that nobody offers to move. A deletion cannot be undone, so it is never chosen. */
  readonly pinned: boolean;
}

/** The nodes that are cheapest to lose, keeping the zones even. There may be fewer than `count`. */
export function surplusOf(candidates: readonly Candidate[], count: number): Candidate[] {
  const crowds = new Map<string | undefined, number>();
  for (const { zone } of candidates) crowds.set(zone, (crowds.get(zone) ?? 0) + 1);
  const keepFirst = (a: Candidate, b: Candidate): number =>
    Number(b.slow) - Number(a.slow) ||
    Number(b.ready) - Number(a.ready) ||
    Number(a.leaving) - Number(b.leaving) ||
    (crowds.get(a.zone) ?? 0) - (crowds.get(b.zone) ?? 0) ||
    b.pods - a.pods ||
    a.createdMs - b.createdMs ||
    a.name.localeCompare(b.name);
  const left = candidates.filter(({ pinned }) => !pinned);
  const chosen: Candidate[] = [];
  while (chosen.length < count) {
    const next = left.sort(keepFirst).pop();
    if (!next) break;
    crowds.set(next.zone, (crowds.get(next.zone) ?? 0) - 1);
    chosen.push(next);
  }
  return chosen;
}

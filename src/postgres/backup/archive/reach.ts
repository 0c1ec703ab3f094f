/** How far recovery gets with what an archive holds. */
import { isOnLineage, type Lineage } from "../../protocol/position.ts";
import type { Span } from "./backup-info.ts";
import { numberAt, type Segment, segmentName, timelineAt } from "./wal-names.ts";

/** The archived segments, as unbroken runs of their numbers. */
export type Runs = readonly { readonly timeline: number; readonly first: number; readonly last: number }[];

export interface Wal {
  readonly runs: Runs;
  readonly lineage: Lineage;
  readonly segmentBytes: number;
}

export interface Reach {
  /** The first segment that the archive lacks. */
  readonly missing: Segment;
  readonly missingName: string;
  /** It holds later ones, so this is a hole and not its end. */
  readonly isHole: boolean;
}

export function reachFrom(lsn: bigint, { runs, lineage, segmentBytes }: Wal): Reach {
  const timelines = [...lineage.forks.map(({ timeline }) => timeline), lineage.timeline];
  const bounds = [0, ...lineage.forks.map((fork) => numberAt(fork.lsn, segmentBytes)), Infinity];
  const read = timelines.flatMap((timeline, index) =>
    runs
      .filter((run) => run.timeline === timeline)
      .map(({ first, last }) => ({
        first: Math.max(first, bounds[index] ?? 0),
        last: Math.min(last, (bounds[index + 1] ?? Infinity) - 1),
      }))
      .filter(({ first, last }) => first <= last),
  );
  let number = numberAt(lsn, segmentBytes);
  for (const { first, last } of read) if (first <= number && number <= last) number = last + 1;
  const missing = { timeline: timelineAt(lineage, number, segmentBytes), number };
  return { missing, missingName: segmentName(missing, segmentBytes), isHole: read.some(({ last }) => last > number) };
}

export function isOn(lineage: Lineage, { timeline, endLsn }: Span): boolean {
  return isOnLineage({ timeline, lsn: endLsn }, lineage);
}

/** Whether the archive holds all the WAL that was written while the backup was taken. */
export function isWhole(backup: Span, wal: Wal): boolean {
  return reachFrom(backup.beginLsn, wal).missing.number > numberAt(backup.endLsn - 1n, wal.segmentBytes);
}

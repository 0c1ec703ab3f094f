import type { Span } from "./backup-info.ts";
import { isOn, isWhole, reachFrom, type Wal } from "./reach.ts";

/**
 * The backups that no moment since `startMicros` needs. That moment itself needs one that had ended by then, so the
 * newest of those stays; and if that one cannot be restored, so do the others back to one that can.
 */
export function expired<B extends Span>(backups: readonly B[], wal: Wal, startMicros: bigint): B[] {
  const anchor = backups.findLastIndex(
    (backup) => backup.endMicros <= startMicros && isOn(wal.lineage, backup) && isWhole(backup, wal),
  );
  return backups.slice(0, Math.max(0, anchor));
}

export interface Window {
  /** The end of the oldest backup from which the archive runs unbroken to its end. */
  readonly fromMicros: bigint | undefined;
  /** A segment whose absence cuts the newest backup off from later WAL. */
  readonly hole: string | undefined;
}

/** Segments from `pending` on may be on their way, so their absence is no hole. */
export function windowOf(backups: readonly Span[], wal: Wal, pending = Infinity): Window {
  const holeAfter = ({ beginLsn }: Span): string | undefined => {
    const { isHole, missing, missingName } = reachFrom(beginLsn, wal);
    return isHole && missing.number < pending ? missingName : undefined;
  };
  const ours = backups.filter((backup) => isOn(wal.lineage, backup));
  const newest = ours.at(-1);
  const oldest = ours.find((backup) => isWhole(backup, wal) && !holeAfter(backup));
  return { fromMicros: oldest?.endMicros, hole: newest && holeAfter(newest) };
}

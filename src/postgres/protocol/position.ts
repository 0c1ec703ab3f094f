/** The end of an instance's durable WAL, and the timeline of its last record. */
export type Position = {
  readonly timeline: number;
  readonly lsn: bigint;
};

export const lsnPattern = /^[0-9A-F]{1,8}\/[0-9A-F]{1,8}$/;

/** Reads PostgreSQL's `16/B374D848`, which does not sort as text. */
export function parseLsn(text: string): bigint {
  if (!lsnPattern.test(text)) throw new Error(`${JSON.stringify(text)} is not a WAL location`);
  const [high, low] = text.split("/");
  return (BigInt(`0x${high}`) << 32n) | BigInt(`0x${low}`);
}

export function formatLsn(lsn: bigint): string {
  return `${(lsn >> 32n).toString(16)}/${(lsn & 0xffffffffn).toString(16)}`.toUpperCase();
}

export function comparePositions(one: Position, other: Position): number {
  return one.timeline - other.timeline || Number(one.lsn - other.lsn);
}

/** The current timeline, and where each earlier one that led to it ended. */
export interface Lineage {
  readonly timeline: number;
  readonly forks: readonly Position[];
}

/** Whether everything up to `position` is part of the current timeline's history. */
export function isOnLineage(position: Position, { timeline, forks }: Lineage): boolean {
  return (
    position.timeline === timeline ||
    forks.some((fork) => fork.timeline === position.timeline && position.lsn <= fork.lsn)
  );
}

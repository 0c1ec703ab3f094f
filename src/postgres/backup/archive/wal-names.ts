/** The names of WAL files, and which of them belong to a timeline's past. */
import { type Lineage, type Position, parseLsn } from "../../protocol/position.ts";

const hex = (value: number): string => value.toString(16).toUpperCase().padStart(8, "0");

/** Segments are numbered from the start of WAL, whatever their timeline. */
export interface Segment {
  readonly timeline: number;
  readonly number: number;
}

export const isSegment = (name: string): boolean => /^[0-9A-F]{24}$/.test(name);
export const isHistory = (name: string): boolean => /^[0-9A-F]{8}\.history$/.test(name);
/** Also a segment's `.partial`, and the `.backup` note of a backup that began in it. */
export const isWalFile = (name: string): boolean =>
  isHistory(name) || /^[0-9A-F]{24}(\.partial|\.[0-9A-F]{8}\.backup)?$/.test(name);

export const historyName = (timeline: number): string => `${hex(timeline)}.history`;
export const timelineOf = (name: string): number => Number.parseInt(name.slice(0, 8), 16);

export function segmentOf(name: string, segmentBytes: number): Segment {
  const [high, low] = [Number.parseInt(name.slice(8, 16), 16), Number.parseInt(name.slice(16, 24), 16)];
  return { timeline: timelineOf(name), number: high * (2 ** 32 / segmentBytes) + low };
}

export function segmentName({ timeline, number }: Segment, segmentBytes: number): string {
  const perHigh = 2 ** 32 / segmentBytes;
  return hex(timeline) + hex(Math.floor(number / perHigh)) + hex(number % perHigh);
}

export function numberAt(lsn: bigint, segmentBytes: number): number {
  return Number(lsn / BigInt(segmentBytes));
}

/** Barman's layout: a folder for each 4 GiB of a timeline, and the histories beside those. */
export function walKey(name: string): string {
  return isHistory(name) ? `wals/${name}` : `wals/${name.slice(0, 16)}/${name}`;
}

/** Where each earlier timeline ended. The placeholder of an unused number has none. */
export function forksIn(history: string): Position[] {
  return [...history.matchAll(/^\s*(\d+)\s+([0-9A-F]+\/[0-9A-F]+)/gm)].map(([, timeline, lsn = ""]) => ({
    timeline: Number(timeline),
    lsn: parseLsn(lsn),
  }));
}

/** The timeline whose file recovery reads for a segment. A new timeline has its own copy of the one that it began in. */
export function timelineAt({ timeline, forks }: Lineage, number: number, segmentBytes: number): number {
  return forks.find(({ lsn }) => number < numberAt(lsn, segmentBytes))?.timeline ?? timeline;
}

/** Whether a file belongs in the archive. A segment that a promotion cut short, or that came after it, does not. */
export function belongs(name: string, lineage: Lineage, segmentBytes: number): boolean {
  if (!isSegment(name)) return [lineage, ...lineage.forks].some(({ timeline }) => timeline === timelineOf(name));
  const { timeline, number } = segmentOf(name, segmentBytes);
  return timelineAt(lineage, number, segmentBytes) === timeline;
}

/** What little of WAL's own format is needed to vouch for a segment, and to say how far in time an archive goes. */

const [shortHeaderBytes, recordHeaderBytes] = [24, 24];
export const longHeaderBytes = 40;
const microsBefore2000 = 946_684_800_000_000n;

export interface SegmentHeader {
  readonly systemId: string;
  readonly start: bigint;
  readonly segmentBytes: number;
}

export function headerOf(segment: Buffer): SegmentHeader | undefined {
  const isLong = segment.length >= longHeaderBytes && (segment.readUInt16LE(2) & 2) !== 0;
  if (!isLong) return undefined;
  const [start, systemId] = [segment.readBigUInt64LE(8), String(segment.readBigUInt64LE(24))];
  return { systemId, start, segmentBytes: segment.readUInt32LE(32) };
}

export interface Commit {
  readonly micros: bigint;
  /** The start of the page on which its record begins. */
  readonly lsn: bigint;
}

/** The latest end of a transaction in a segment, which is what a recovery to a time can stop at. It spoils `segment`. */
export function lastCommitIn(segment: Buffer): Commit | undefined {
  const header = headerOf(segment);
  const pageBytes = header ? segment.readUInt32LE(36) : 0;
  if (!header || pageBytes < 1024) return undefined;
  const continued = segment.readUInt16LE(2) & 1 ? segment.readUInt32LE(16) : 0;
  let length = 0;
  for (let page = 0; page + pageBytes <= segment.length; page += pageBytes) {
    // A page of a recycled file still has its old address.
    if (segment.readBigUInt64LE(page + 8) !== header.start + BigInt(page)) break;
    length += segment.copy(segment, length, page + (page ? shortHeaderBytes : longHeaderBytes), page + pageBytes);
  }

  let last: Commit | undefined;
  const aligned = (offset: number): number => Math.ceil(offset / 8) * 8;
  for (let at = aligned(continued); at + recordHeaderBytes <= length; ) {
    const bytes = segment.readUInt32LE(at);
    if (bytes < recordHeaderBytes || at + bytes > length) break;
    const micros = endTimeIn(segment.subarray(at, at + bytes));
    if (micros !== undefined && micros >= (last?.micros ?? 0n)) {
      const page = Math.floor((at + longHeaderBytes - shortHeaderBytes) / (pageBytes - shortHeaderBytes));
      last = { micros, lsn: header.start + BigInt(page * pageBytes) };
    }
    at = aligned(at + bytes);
  }
  return last;
}

/** The record of a commit or an abort, prepared or not, has its time at the start of its main data, which comes last. */
function endTimeIn(record: Buffer): bigint | undefined {
  const [kind, manager] = [(record[16] ?? 0) & 0x70, record[17]];
  if (manager !== 1 || ![0x00, 0x20, 0x30, 0x40].includes(kind)) return undefined;
  const [topTransaction, origin, longData, shortData] = [252, 253, 254, 255];
  let at = recordHeaderBytes;
  while (record[at] === origin || record[at] === topTransaction) at += record[at] === origin ? 3 : 5;
  if (at + 5 > record.length || (record[at] !== shortData && record[at] !== longData)) return undefined;
  const dataBytes = record[at] === shortData ? record.readUInt8(at + 1) : record.readUInt32LE(at + 1);
  if (dataBytes < 8 || dataBytes > record.length) return undefined;
  return record.readBigInt64LE(record.length - dataBytes) + microsBefore2000;
}

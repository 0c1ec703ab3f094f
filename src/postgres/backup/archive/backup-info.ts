/** `backup.info`, the file in which Barman describes a base backup: lines of `name=value`, with Python's literals. */
import { formatTimeMicros, parseTimeMicros } from "../../../kinds/cluster-recovery.ts";
import { formatLsn, lsnPattern, parseLsn } from "../../protocol/position.ts";
import { numberAt, segmentName, timelineOf } from "./wal-names.ts";

/** The WAL that a backup needs before it is consistent. */
export interface Span {
  /** At its end. A standby's backup may have begun on an earlier one. */
  readonly timeline: number;
  readonly beginLsn: bigint;
  readonly endLsn: bigint;
  readonly endMicros: bigint;
}

export interface BaseBackup extends Span {
  readonly id: string;
  readonly name: string | undefined;
  readonly systemId: string | undefined;
  readonly segmentBytes: number;
  readonly major: number;
  readonly hasTablespaces: boolean;
}

/** A backup that has just ended, with the `backup_label` that PostgreSQL wrote for it. */
export interface Taken extends Span {
  readonly label: string;
}

export function walOf({ timeline, endLsn, label }: Taken, segmentBytes: number) {
  const endWal = segmentName({ timeline, number: numberAt(endLsn - 1n, segmentBytes) }, segmentBytes);
  return { beginWal: /\(file ([0-9A-F]{24})\)/.exec(label)?.[1] ?? endWal, endWal };
}

/** Undefined unless it describes a finished backup. */
export function parseBackupInfo(id: string, text: string): BaseBackup | undefined {
  const fields = new Map([...text.matchAll(/^(\w+)=(.*)$/gm)].map(([, name, value]) => [name, value?.trim()]));
  const field = (name: string): string | undefined => (fields.get(name) === "None" ? undefined : fields.get(name));
  const [begin = "", end = ""] = [field("begin_xlog"), field("end_xlog")];
  const [timeline, endMicros] = [timelineOf(field("end_wal") ?? ""), parseTimeMicros(field("end_time") ?? "")];
  if (field("status") !== "DONE" || !lsnPattern.test(begin) || !lsnPattern.test(end)) return undefined;
  if (!timeline || !endMicros || field("snapshots_info")) return undefined;
  return {
    id,
    name: field("backup_name"),
    systemId: field("systemid"),
    segmentBytes: Number(field("xlog_segment_size") ?? 2 ** 24),
    major: Math.floor(Number(field("version")) / 10_000),
    hasTablespaces: (field("tablespaces") ?? "[]") !== "[]",
    timeline,
    beginLsn: parseLsn(begin),
    endLsn: parseLsn(end),
    endMicros,
  };
}

export interface Attempt {
  readonly id: string;
  readonly name: string;
  readonly systemId: string;
  readonly segmentBytes: number;
  readonly version: number;
  readonly dataFolder: string;
  readonly compression: string | undefined;
  readonly beginMicros: bigint;
}

export type Ending = { readonly error: string } | (Taken & { readonly bytes: number });

/** Only the fields of Barman 3.4, whose tools stop at one that they do not know. */
export function formatBackupInfo(attempt: Attempt, ending?: Ending): string {
  const { segmentBytes, dataFolder } = attempt;
  const time = (micros: bigint): string => formatTimeMicros(micros).replace("T", " ").replace("Z", "+00:00");
  const done = ending && "label" in ending ? ending : undefined;
  const wal = done && walOf(done, segmentBytes);
  const fields = {
    backup_label: done && JSON.stringify(done.label),
    backup_name: attempt.name,
    begin_offset: done && done.beginLsn % BigInt(segmentBytes),
    begin_time: time(attempt.beginMicros),
    begin_wal: wal?.beginWal,
    begin_xlog: done && formatLsn(done.beginLsn),
    compression: attempt.compression,
    config_file: `${dataFolder}/postgresql.conf`,
    end_offset: done && done.endLsn % BigInt(segmentBytes),
    end_time: done && time(done.endMicros),
    end_wal: wal?.endWal,
    end_xlog: done && formatLsn(done.endLsn),
    error: ending && "error" in ending ? ending.error.replaceAll(/\s+/g, " ") : undefined,
    hba_file: `${dataFolder}/pg_hba.conf`,
    ident_file: `${dataFolder}/pg_ident.conf`,
    pgdata: dataFolder,
    server_name: "cloud",
    size: done?.bytes,
    status: done ? "DONE" : ending ? "FAILED" : "STARTED",
    systemid: attempt.systemId,
    timeline: wal && timelineOf(wal.beginWal),
    version: attempt.version,
    xlog_segment_size: segmentBytes,
  };
  return Object.entries(fields)
    .map(([name, value]) => `${name}=${value ?? "None"}\n`)
    .join("");
}

export function backupIdAt(moment: Date): string {
  return moment.toISOString().slice(0, 19).replaceAll(/[-:]/g, "");
}

/** `cnpg_collector_*`: the instance's health, measured at every scrape. */
import { statfs } from "node:fs/promises";
import type { AgentEnvironment } from "../agent-environment.ts";
import type { Authority } from "../protocol/authority.ts";
import { isFenced } from "../protocol/fenced.ts";
import type { Settings } from "../protocol/settings.ts";
import type { InstanceId } from "../protocol/wire.ts";
import type { Exposition } from "./exposition.ts";
import type { Reader } from "./reader.ts";
import type { ServerFacts } from "./run-queries.ts";

const bytesOf = (setting: string): string => `pg_size_bytes(current_setting('${setting}'))`;
const healthSql = `SELECT current_setting('server_version_num') AS version, pg_is_in_recovery() AS standby,
  ${bytesOf("wal_segment_size")} AS segment, ${bytesOf("min_wal_size")} AS min, ${bytesOf("max_wal_size")} AS max,
  ${bytesOf("wal_keep_size")} AS keep, ${bytesOf("max_slot_wal_keep_size")} AS slots_max, files.*, statuses.*,
  to_char(stats_reset, 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"') AS reset, wal.*
  FROM pg_stat_wal wal,
    (SELECT count(*), sum(size) AS size FROM pg_ls_waldir() WHERE name ~ '^[0-9A-F]{24}$') files,
    (SELECT count(*) FILTER (WHERE name LIKE '%.ready') AS ready, count(*) FILTER (WHERE name LIKE '%.done') AS done
     FROM pg_ls_archive_statusdir()) statuses`;

/** What is known without PostgreSQL. */
export function addStanding(
  out: Exposition,
  record: Authority,
  { policy, backupTimes }: Settings,
  self: InstanceId,
): void {
  const { quorum, enabled } = record;
  out.family("cnpg_collector_fencing_on", "Whether this instance is fenced.")(isFenced(record, self));
  out.family("cnpg_collector_replica_mode", "Whether its Cluster follows another.")(record.replica === true);
  const time = (name: string, help: string, at: string | undefined): void =>
    out.family(`cnpg_collector_${name}`, help)(at ? Math.floor(Date.parse(at) / 1000) : 0);
  time("first_recoverability_point", "The earliest time that can be recovered.", backupTimes?.firstRecoverabilityPoint);
  time("last_available_backup_timestamp", "When the last backup ended.", backupTimes?.lastSuccessfulBackup);
  time("last_failed_backup_timestamp", "When a backup last failed.", backupTimes?.lastFailedBackup);
  const add = out.family("cnpg_collector_sync_replicas", "Acknowledgements that a commit needs.");
  add(policy.durability === "required" ? policy.acks : 0, { value: "min" });
  add(policy.durability === "async" ? 0 : policy.acks, { value: "max" });
  add(enabled.acks, { value: "expected" });
  add(quorum.acks, { value: "observed" });
}

export async function addHealth(
  out: Exposition,
  reader: Reader,
  env: AgentEnvironment,
): Promise<Omit<ServerFacts, "applicationDatabase">> {
  const [row = {}] = await reader.read("postgres", healthSql);
  const version = Number(row.version);
  const full = `${Math.floor(version / 10_000)}.${version % 10_000}`;
  out.family("cnpg_collector_postgres_version", "PostgreSQL's version.")(Number(full), { cluster: env.cluster, full });

  const [segment, disk] = [Number(row.segment), await statfs(`${env.dataFolder}/pg_wal`)];
  const wal = out.family("cnpg_collector_pg_wal", "WAL files: size and volume_size in bytes, the rest in segments.");
  for (const value of ["count", "size"]) wal(Number(row[value]), { value });
  for (const value of ["min", "max", "keep", "slots_max"]) {
    wal(Number(row[value]) < 0 ? Number.NaN : Number(row[value]) / segment, { value });
  }
  wal(disk.blocks * disk.bsize, { value: "volume_size" });
  wal(Math.floor((disk.blocks * disk.bsize) / segment), { value: "volume_max" });
  const archive = out.family("cnpg_collector_pg_wal_archive_status", "WAL segments by their state of archiving.");
  for (const value of ["ready", "done"]) archive(Number(row[value]), { value });

  const primary = row.standby === "f";
  for (const name of Object.keys(row).filter((column) => primary && column.startsWith("wal_"))) {
    out.family(`cnpg_collector_${name}`, `${name} of pg_stat_wal.`)(Number(row[name]), {
      stats_reset: row.reset ?? "",
    });
  }
  return { version, primary };
}

/** The metrics of CloudNativePG's default monitoring, by its names, so that its dashboards and alerts work. */
import type { Column, Query } from "./query.ts";

/** Each column's name, and the SQL that gives it. */
type Columns = Readonly<Record<string, string>>;

interface Definition extends Pick<Query, "predicate" | "primary" | "versions" | "databases"> {
  readonly key?: string;
  readonly from?: string;
  readonly labels?: Columns;
  readonly gauges?: Columns;
  readonly counters?: Columns;
}

const plain = (names: string): Columns => Object.fromEntries(names.split(/\s+/).map((name) => [name, name]));
const seconds = (sql: string, otherwise = 0): string => `coalesce(extract(epoch FROM ${sql}), ${otherwise})`;
const behind = (lsn: string): string => `coalesce(pg_current_wal_lsn() - ${lsn}, 0)`;
const segment = (file: string): string =>
  `coalesce(('x' || substring(${file} FROM '^.{8}([0-9A-F]{16})'))::bit(64)::int8, -1)`;
const statsReset = { stats_reset_time: seconds("stats_reset") };

function define(name: string, { key = name, from, labels, gauges, counters, ...rest }: Definition): Query {
  const groups = [
    ["LABEL", labels],
    ["GAUGE", gauges],
    ["COUNTER", counters],
  ] as const;
  const all = groups.flatMap(([usage, columns = {}]) =>
    Object.entries(columns).map(([column, sql]) => ({ usage, column, sql })),
  );
  const list = all.map(({ column, sql }) => `${sql} AS "${column}"`).join(", ");
  const columns = all.map(
    ({ usage, column }): Column => ({ usage, column, name: column, help: `${column} of ${name}.` }),
  );
  return { key, name, sql: `SELECT ${list}${from ? ` FROM ${from}` : ""}`, columns, databases: ["postgres"], ...rest };
}

export const defaultQueries: readonly Query[] = [
  define("backends", {
    from: "pg_stat_activity WHERE usename IS NOT NULL AND state IS NOT NULL GROUP BY 1, 2, 3, 4",
    labels: plain("datname usename application_name state"),
    gauges: { total: "count(*)", max_tx_duration_seconds: seconds("now() - min(xact_start)") },
  }),
  define("backends_waiting", {
    from: "pg_stat_activity WHERE wait_event_type = 'Lock'",
    gauges: { total: "count(*)" },
  }),
  define("pg_database", {
    from: "pg_database WHERE datallowconn",
    labels: plain("datname"),
    gauges: { size_bytes: "pg_database_size(oid)", xid_age: "age(datfrozenxid)", mxid_age: "mxid_age(datminmxid)" },
  }),
  define("pg_postmaster", { gauges: { start_time: seconds("pg_postmaster_start_time()") } }),
  define("pg_replication", {
    gauges: {
      lag: `CASE WHEN pg_is_in_recovery() AND pg_last_wal_receive_lsn() > pg_last_wal_replay_lsn() IS NOT FALSE
            THEN greatest(0, ${seconds("now() - pg_last_xact_replay_timestamp()")}) ELSE 0 END`,
      in_recovery: "pg_is_in_recovery()",
      is_wal_receiver_up: "(SELECT count(*) FROM pg_stat_wal_receiver)",
      streaming_replicas: "(SELECT count(*) FROM pg_stat_replication)",
    },
  }),
  define("pg_replication_slots", {
    from: "pg_replication_slots WHERE NOT temporary",
    labels: plain("slot_name slot_type database"),
    gauges: {
      active: "active",
      pg_wal_lsn_diff:
        "CASE WHEN pg_is_in_recovery() THEN pg_last_wal_receive_lsn() ELSE pg_current_wal_lsn() END - restart_lsn",
    },
  }),
  define("pg_stat_archiver", {
    from: "pg_stat_archiver",
    primary: true,
    counters: plain("archived_count failed_count"),
    gauges: {
      seconds_since_last_archival: seconds("now() - last_archived_time", -1),
      seconds_since_last_failure: seconds("now() - last_failed_time", -1),
      last_archived_time: seconds("last_archived_time", -1),
      last_failed_time: seconds("last_failed_time", -1),
      last_archived_wal_start_lsn: segment("last_archived_wal"),
      last_failed_wal_start_lsn: segment("last_failed_wal"),
      ...statsReset,
    },
  }),
  define("pg_stat_bgwriter", {
    from: "pg_stat_bgwriter",
    versions: "<17",
    counters: plain(`checkpoints_timed checkpoints_req checkpoint_write_time checkpoint_sync_time buffers_checkpoint
      buffers_clean maxwritten_clean buffers_backend buffers_backend_fsync buffers_alloc`),
  }),
  define("pg_stat_bgwriter", {
    key: "pg_stat_bgwriter_17",
    from: "pg_stat_bgwriter",
    versions: ">=17",
    counters: plain("buffers_clean maxwritten_clean buffers_alloc"),
    gauges: statsReset,
  }),
  define("pg_stat_checkpointer", {
    from: "pg_stat_checkpointer",
    versions: ">=17",
    counters: {
      checkpoints_timed: "num_timed",
      checkpoints_req: "num_requested",
      ...plain("restartpoints_timed restartpoints_req restartpoints_done write_time sync_time buffers_written"),
    },
    gauges: statsReset,
  }),
  define("pg_stat_database", {
    from: "pg_stat_database",
    labels: plain("datname"),
    counters: plain(`xact_commit xact_rollback blks_read blks_hit tup_returned tup_fetched tup_inserted tup_updated
      tup_deleted conflicts temp_files temp_bytes deadlocks blk_read_time blk_write_time`),
  }),
  define("pg_stat_replication", {
    from: "pg_stat_replication",
    primary: true,
    labels: {
      usename: "usename",
      // Dashboards expect the pod's name, and a standby's own also holds its volume's UID.
      application_name: `regexp_replace(application_name, '^amarre_([0-9]+)_[0-9a-f]{32}$', current_setting('cluster_name') || '-\\1')`,
      client_addr: "client_addr::text",
      client_port: "client_port",
    },
    counters: { backend_start: seconds("backend_start"), backend_xmin_age: "coalesce(age(backend_xmin), 0)" },
    gauges: {
      sent_diff_bytes: behind("sent_lsn"),
      write_diff_bytes: behind("write_lsn"),
      flush_diff_bytes: behind("flush_lsn"),
      replay_diff_bytes: behind("replay_lsn"),
      write_lag_seconds: seconds("write_lag"),
      flush_lag_seconds: seconds("flush_lag"),
      replay_lag_seconds: seconds("replay_lag"),
    },
  }),
  define("pg_settings", {
    from: "pg_settings WHERE vartype IN ('bool', 'integer', 'real')",
    labels: plain("name"),
    gauges: { setting: "CASE vartype WHEN 'bool' THEN setting::bool::int::text ELSE setting END" },
  }),
  define("pg_extensions", {
    from: "pg_available_extensions WHERE installed_version IS NOT NULL",
    databases: ["*"],
    labels: { datname: "current_database()", extname: "name", ...plain("default_version installed_version") },
    gauges: { update_available: "installed_version <> default_version" },
  }),
];

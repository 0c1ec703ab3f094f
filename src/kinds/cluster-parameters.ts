import { z } from "zod";
import { withRules } from "../sdk/schema.ts";

/** The parameters on which replication, failover, TLS and the agent's own connection rest. */
const reserved = [
  "archive_.*",
  "recovery_.*",
  "primary_.*",
  "unix_socket_.*",
  "include.*",
  "ssl",
  "ssl_(ca|cert|key)_file",
  "(config|hba|ident|external_pid)_file",
  "data_directory",
  "allow_alter_system",
  "cluster_name",
  "fsync",
  "full_page_writes",
  "hot_standby",
  "listen_addresses",
  "log_destination",
  "logging_collector",
  "port",
  "restart_after_crash",
  "restore_command",
  "synchronous_standby_names",
  "wal_log_hints",
].join("|");
const parameterName = "^[a-z_][a-z0-9_]*([.][a-z_][a-z0-9_]*)*$";

/** PostgreSQL reads parameter names without regard to case. */
export function isParameterName(name: string): boolean {
  return new RegExp(parameterName).test(name.toLowerCase());
}

export function isReservedParameter(name: string): boolean {
  return new RegExp(`^(${reserved})$`).test(name.toLowerCase());
}

// The API server refuses rules whose cost it cannot bound, and a map's keys have no bound, so the agent checks names.
export const parameters = withRules(z.record(z.string(), z.string().max(4096)), {
  rule: "!('wal_level' in self) || self['wal_level'] in ['replica', 'logical']",
  message: "wal_level must be replica or logical",
  holds: ({ wal_level = "logical" }) => wal_level === "replica" || wal_level === "logical",
});

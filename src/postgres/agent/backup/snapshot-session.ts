import type { AgentEnvironment } from "../../agent-environment.ts";
import type { Taken } from "../../backup/archive/backup-info.ts";
import { parseLsn } from "../../protocol/position.ts";
import { selectOne, withSession } from "../session.ts";

export interface HeldBackup {
  /** Fails unless the server has kept all its WAL since the start. */
  check(): Promise<void>;
  stop(): Promise<Taken>;
}

const slot = "cnpg_snapshot_backup";

const stopping = `
  SELECT lsn::text, labelfile AS label,
         CASE WHEN pg_is_in_recovery() THEN (pg_control_recovery()).min_recovery_end_timeline END AS timeline
  FROM pg_backup_stop(false)`;

/**
 * Puts the server in backup mode, and has it keep its WAL, for as long as `use` runs. So a snapshot of the WAL's volume
 * that is cut after `stop` makes one of the data consistent. Both end with the session, should the agent die.
 */
export function holdBackup(
  env: AgentEnvironment,
  { name, fast }: { readonly name: string; readonly fast: boolean },
  use: (backup: HeldBackup) => Promise<void>,
): Promise<void> {
  return withSession(env, { timeoutMs: 0 }, async (session) => {
    await session.query("SELECT pg_create_physical_replication_slot($1, true, true)", [slot]);
    const started = await session.query<{ lsn: string }>("SELECT pg_backup_start($1, $2)::text AS lsn", [name, fast]);
    await use({
      async check() {
        const kept = "SELECT FROM pg_replication_slots WHERE slot_name = $1 AND wal_status <> 'lost'";
        if (!(await session.query(kept, [slot])).rowCount) throw new Error("its WAL outgrew max_slot_wal_keep_size");
      },
      async stop() {
        const { lsn, label, timeline } = await selectOne<{ lsn: string; label: string; timeline: number | null }>(
          session,
          stopping,
        );
        return {
          label,
          timeline: timeline ?? Number(/^START TIMELINE: (\d+)/m.exec(label)?.[1]),
          beginLsn: parseLsn(started.rows[0]?.lsn ?? ""),
          endLsn: parseLsn(lsn),
          endMicros: BigInt(Date.now()) * 1000n,
        };
      },
    });
  });
}

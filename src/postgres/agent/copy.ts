import { rm } from "node:fs/promises";
import type { AgentEnvironment } from "../agent-environment.ts";
import type { Address } from "../protocol/authority.ts";
import { peerConnection } from "./configuration.ts";
import { exists } from "./files.ts";
import { run } from "./programs.ts";
import type { DataVolume } from "./volume.ts";

// Neither copy connects under the instance's own name, which would let it acknowledge commits.

export async function clone(
  env: AgentEnvironment,
  volume: DataVolume,
  from: Address,
  signal: AbortSignal,
): Promise<void> {
  await volume.replaceData(async (folder) => {
    const source = `--dbname=${peerConnection(env, from, "amarre-clone")}`;
    const options = [
      "--wal-method=stream",
      `--slot=${env.self}`,
      "--checkpoint=fast",
      "--no-manifest",
      "--no-password",
    ];
    await run("pg_basebackup", [source, `--pgdata=${folder}`, ...options], signal);
  });
}

/** Whatever goes wrong, the data stays marked as broken, and is cloned again. */
export async function rewind(
  env: AgentEnvironment,
  volume: DataVolume,
  from: Address,
  signal: AbortSignal,
): Promise<void> {
  await volume.mark("broken");
  // It is read-only, and pg_rewind overwrites it.
  await rm(`${env.dataFolder}/postgresql.auto.conf`, { force: true });
  const source = `--source-server=${peerConnection(env, from, "amarre-rewind")}`;
  await run("pg_rewind", [source, `--target-pgdata=${env.dataFolder}`, "--no-ensure-shutdown"], signal);
  // It judges by pg_control, which can lag behind the WAL that would be replayed at the next start.
  if (!(await exists(`${env.dataFolder}/backup_label`))) throw new Error("pg_rewind saw nothing to undo");
  await volume.mark("rewound");
}

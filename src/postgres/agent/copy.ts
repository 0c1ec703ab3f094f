import { copyFile, mkdir, readdir, rm } from "node:fs/promises";
import { exists, flush } from "../../kube/files.ts";
import type { AgentEnvironment } from "../agent-environment.ts";
import type { Address } from "../protocol/authority.ts";
import type { Position } from "../protocol/position.ts";
import { peerConnection } from "./configuration.ts";
import { log } from "./log.ts";
import { readControlData, run } from "./programs.ts";
import { segmentStart } from "./timelines.ts";
import type { DataVolume } from "./volume.ts";

// Neither copy connects under the instance's own name, which would let it acknowledge commits.

export async function clone(
  env: AgentEnvironment,
  volume: DataVolume,
  from: Address,
  { hasSlot }: { readonly hasSlot: boolean },
  signal: AbortSignal,
): Promise<void> {
  await volume.replaceData(async ({ folder, walFolder }) => {
    const source = `--dbname=${peerConnection(env, from, "amarre-clone")}`;
    const options = [
      "--wal-method=stream",
      ...(hasSlot ? [`--slot=${env.self}`] : []),
      "--checkpoint=fast",
      "--no-manifest",
      "--no-password",
      ...(walFolder ? [`--waldir=${walFolder}`] : []),
    ];
    await run("pg_basebackup", [source, `--pgdata=${folder}`, ...options], signal);
  });
}

/** Copies aside the WAL that a rewind would discard, for a person to read with pg_waldump. */
export async function salvageWal({ dataFolder, volumeFolder }: AgentEnvironment, fork: Position): Promise<void> {
  const target = `${volumeFolder}/diverged-${fork.timeline}-${fork.lsn.toString(16)}`;
  const { segmentBytes } = await readControlData(dataFolder);
  await mkdir(target, { recursive: true });
  for (const name of await readdir(`${dataFolder}/pg_wal`)) {
    if (!/^[0-9A-F]{24}$/.test(name) || segmentStart(name, segmentBytes) + segmentBytes <= fork.lsn) continue;
    await copyFile(`${dataFolder}/pg_wal/${name}`, `${target}/${name}`);
    await flush(`${target}/${name}`);
  }
  await flush(target);
  await flush(volumeFolder);
  log("warn", `WAL that the new primary lacks is kept in ${target}; delete it when it is no longer needed`);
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

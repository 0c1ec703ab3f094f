/** `pg_wal` on a volume of its own, reached from the data folder by a link. */

import { copyFile, lstat, mkdir, readdir, rm, symlink } from "node:fs/promises";
import { messageOf } from "../../kube/errors.ts";
import { exists, flush, unlessMissing } from "../../kube/files.ts";
import type { AgentEnvironment } from "../agent-environment.ts";
import { renameDurably } from "./files.ts";
import { log } from "./log.ts";

const discard = (path: string): Promise<void> => rm(path, { recursive: true, force: true });

/** Moves the WAL of a stopped server to its own volume, if it has yet to. An interrupted move is begun again. */
export async function moveWal({
  dataFolder,
  volumeFolder,
  walFolder,
}: Pick<AgentEnvironment, "dataFolder" | "volumeFolder" | "walFolder">): Promise<void> {
  const [inData, aside] = [`${dataFolder}/pg_wal`, `${volumeFolder}/pg_wal.moved`];
  const entry = () => unlessMissing(lstat(inData));
  if (!(await entry()) && (await exists(aside))) await renameDurably(aside, inData);
  if (walFolder && (await entry())?.isDirectory()) {
    log("info", "it moves its WAL to the volume for WAL");
    await discard(walFolder);
    await copyDurably(inData, walFolder).catch((error: unknown) => {
      throw new Error(`cannot copy its WAL to the volume of walStorage: ${messageOf(error)}`);
    });
    await flush(`${walFolder}/..`);
    await discard(aside);
    await renameDurably(inData, aside);
    await symlink(walFolder, inData);
    await flush(dataFolder);
  }
  await discard(aside);
}

/** Puts the WAL of a new data folder in the place of the old one's. */
export async function adoptWal(newData: string, newWal: string, walFolder: string): Promise<void> {
  await discard(walFolder);
  await renameDurably(newWal, walFolder);
  await rm(`${newData}/pg_wal`);
  await symlink(walFolder, `${newData}/pg_wal`);
  await flush(newData);
}

async function copyDurably(from: string, to: string): Promise<void> {
  await mkdir(to, { mode: 0o700 });
  for (const entry of await readdir(from, { withFileTypes: true })) {
    const [source, target] = [`${from}/${entry.name}`, `${to}/${entry.name}`];
    if (entry.isDirectory()) await copyDurably(source, target);
    else await copyFile(source, target).then(() => flush(target));
  }
  await flush(to);
}

import { readdir } from "node:fs/promises";
import { askServer, type Keywords, ownMajor } from "./external-server.ts";
import { run } from "./programs.ts";
import { connectionString } from "./quote.ts";
import type { NewData } from "./volume.ts";

/** Copies a running server that is no member of this Cluster. */
export async function copyExternal(source: Keywords, { folder, walFolder }: NewData, signal: AbortSignal) {
  // pg_basebackup would copy all of an older server, only for the copy not to start.
  const version = await askServer({ ...source, replication: "true" }, "SHOW server_version", signal);
  const [theirs, ours] = [Number.parseInt(version, 10), await ownMajor()];
  if (theirs !== ours) throw new Error(`it runs PostgreSQL ${theirs}, and this Cluster's image has ${ours}`);
  const options = ["--wal-method=stream", "--checkpoint=fast", "--no-manifest", "--no-password", "--no-sync"];
  const folders = [`--pgdata=${folder}`, ...(walFolder ? [`--waldir=${walFolder}`] : [])];
  await run("pg_basebackup", [`--dbname=${connectionString(source)}`, ...folders, ...options], signal);
  if ((await readdir(`${folder}/pg_tblspc`)).length > 0) throw new Error("tablespaces are not supported");
}

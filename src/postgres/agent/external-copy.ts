import { mkdir, readdir, rm } from "node:fs/promises";
import { messageOf } from "../../kube/errors.ts";
import type { AgentEnvironment } from "../agent-environment.ts";
import type { ExternalServer } from "../protocol/settings.ts";
import { replaceFile } from "./files.ts";
import { run } from "./programs.ts";
import { connectionString } from "./quote.ts";
import type { NewData } from "./volume.ts";

export type ReadKey = (
  kind: "Secret" | "ConfigMap",
  reference: { readonly name: string; readonly key: string },
) => Promise<string>;

/** Copies a running server that is no member of this Cluster. */
export async function copyExternal(
  env: AgentEnvironment,
  source: ExternalServer,
  { folder, walFolder }: NewData,
  read: ReadKey,
  signal: AbortSignal,
): Promise<void> {
  const secrets = `${env.runFolder}/source`;
  await mkdir(secrets, { recursive: true, mode: 0o700 });
  try {
    const connection = await connectionTo(source, secrets, read);
    await checkVersion(connection, signal);
    const options = ["--wal-method=stream", "--checkpoint=fast", "--no-manifest", "--no-password", "--no-sync"];
    const folders = [`--pgdata=${folder}`, ...(walFolder ? [`--waldir=${walFolder}`] : [])];
    await run("pg_basebackup", [`--dbname=${connection}`, ...folders, ...options], signal);
    if ((await readdir(`${folder}/pg_tblspc`)).length > 0) throw new Error("tablespaces are not supported");
  } catch (error) {
    throw new Error(`cannot copy the external cluster ${source.name}: ${messageOf(error)}`);
  } finally {
    await rm(secrets, { recursive: true, force: true });
  }
}

/** The password and the keys go into files, never into an argument. */
async function connectionTo(source: ExternalServer, folder: string, read: ReadKey): Promise<string> {
  const fields: Record<string, string> = { port: "5432", connect_timeout: "10", ...source.connectionParameters };
  const files = {
    sslcert: source.sslCert,
    sslkey: source.sslKey,
    sslrootcert: source.sslRootCert,
    passfile: source.password,
  };
  for (const [keyword, reference] of Object.entries(files)) {
    if (!reference) continue;
    const text = await read("Secret", reference);
    fields[keyword] = `${folder}/${keyword}`;
    await replaceFile(
      fields[keyword],
      keyword === "passfile" ? `*:*:*:*:${text.replaceAll(/[\\:]/g, "\\$&")}\n` : text,
    );
  }
  return connectionString(fields);
}

/** pg_basebackup would copy all of an older server, only for the copy not to start. */
async function checkVersion(connection: string, signal: AbortSignal): Promise<void> {
  const ask = [
    `--dbname=${connection} replication=true`,
    "--no-password",
    "--no-psqlrc",
    "-Atc",
    "SHOW server_version",
  ];
  const [theirs, ours] = [await run("psql", ask, signal), await run("postgres", ["--version"], signal)].map(
    (text) => /\d+/.exec(text)?.[0],
  );
  if (theirs !== ours) throw new Error(`it runs PostgreSQL ${theirs}, and this Cluster's image has ${ours}`);
}

/** Reaches a server that is no member of this Cluster. */
import { mkdir } from "node:fs/promises";
import type { ExternalCluster } from "../../kinds/cluster-bootstrap.ts";
import { replaceFile } from "./files.ts";
import { run } from "./programs.ts";
import { connectionString } from "./quote.ts";
import type { ReadKey } from "./read-key.ts";

export type Keywords = Readonly<Record<string, string>>;

/** libpq's keywords for it. The password and the keys go into files in `folder`, never into an argument or a table. */
export async function keywordsFor(server: ExternalCluster, folder: string, read: ReadKey): Promise<Keywords> {
  await mkdir(folder, { recursive: true, mode: 0o700 });
  const fields: Record<string, string> = { port: "5432", connect_timeout: "10", ...server.connectionParameters };
  const files = {
    sslcert: server.sslCert,
    sslkey: server.sslKey,
    sslrootcert: server.sslRootCert,
    passfile: server.password,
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
  return fields;
}

/** The first value of a query's answer. It goes through psql, which understands every keyword. */
export async function askServer(keywords: Keywords, sql: string, signal?: AbortSignal): Promise<string> {
  return (await run("psql", [`--dbname=${connectionString(keywords)}`, "-XAtwc", sql], signal)).trim();
}

/** A query's rows, as JSON has them. */
export async function rowsOn(keywords: Keywords, sql: string, signal?: AbortSignal): Promise<unknown> {
  return JSON.parse(await askServer(keywords, `SELECT coalesce(pg_catalog.json_agg(t), '[]') FROM (${sql}) t`, signal));
}

/** The major version of this image's PostgreSQL. */
export async function ownMajor(): Promise<number> {
  return Number(/\d+/.exec(await run("postgres", ["--version"]))?.[0]);
}

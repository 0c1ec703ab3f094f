/** `bootstrap.initdb.import`: this image's pg_dump reads another server, of this major version or an earlier one. */
import { rm } from "node:fs/promises";
import { z } from "zod";
import type { Import } from "../../kinds/cluster-bootstrap.ts";
import { type AgentEnvironment, replicationUser } from "../agent-environment.ts";
import { askServer, type Keywords, rowsOn } from "./external-server.ts";
import { runScripts } from "./populate.ts";
import { run } from "./programs.ts";
import { connectionString, identifier, literal } from "./quote.ts";
import { withSession } from "./session.ts";

const here = (env: AgentEnvironment, dbname: string): string =>
  `--dbname=${connectionString({ host: env.runFolder, port: env.address.port, user: "postgres", dbname })}`;

/** One database becomes the application's, and all that it holds the owner's. */
export async function importApplication(
  env: AgentEnvironment,
  spec: Import,
  { database, owner }: { readonly database: string; readonly owner: string },
  source: Keywords,
  signal: AbortSignal,
): Promise<void> {
  const alterOwner = (attribute: string) =>
    withSession(env, {}, (session) => session.query(`ALTER ROLE ${identifier(owner)} ${attribute}`));
  // Most extensions need that. Should the import fail, this data is thrown away.
  await alterOwner("SUPERUSER");
  const options = ["--no-owner", "--no-privileges", `--role=${owner}`];
  await copyDatabase(env, spec, { ...source, dbname: spec.databases[0] ?? "" }, { database, options }, signal);
  await alterOwner("NOSUPERUSER");
  const scripts = spec.postImportApplicationSQL?.map((sql, index) => ({
    field: `import.postImportApplicationSQL[${index}]`,
    sql,
  }));
  await runScripts(env, database, scripts);
}

/** Roles and databases keep their names, owners and privileges. */
export async function importMonolith(env: AgentEnvironment, spec: Import, source: Keywords, signal: AbortSignal) {
  const server = { dbname: "postgres", ...source };
  await importRoles(env, spec.roles ?? [], server, signal);
  const listed =
    "SELECT datname AS name FROM pg_database WHERE datallowconn AND NOT datistemplate AND datname <> 'postgres'";
  const names = spec.databases.includes("*")
    ? z
        .array(z.object({ name: z.string() }))
        .parse(await rowsOn(server, listed, signal))
        .map(({ name }) => name)
    : spec.databases;
  for (const dbname of names) {
    await copyDatabase(env, spec, { ...source, dbname }, { database: dbname, creates: dbname !== "postgres" }, signal);
  }
}

async function copyDatabase(
  env: AgentEnvironment,
  spec: Import,
  source: Keywords,
  into: { readonly database: string; readonly creates?: boolean; readonly options?: readonly string[] },
  signal: AbortSignal,
): Promise<void> {
  const dump = `${env.volumeFolder}/import`;
  await rm(dump, { recursive: true, force: true });
  try {
    const what = ["--format=directory", `--file=${dump}`, "--no-sync", ...(spec.schemaOnly ? ["--schema-only"] : [])];
    const from = [`--dbname=${connectionString(source)}`, "--no-password"];
    await run("pg_dump", [...from, ...what, ...(spec.pgDumpExtraOptions ?? [])], signal);
    const sections = {
      "pre-data": spec.pgRestorePredataOptions,
      data: spec.pgRestoreDataOptions,
      "post-data": spec.pgRestorePostdataOptions,
    };
    for (const [section, own] of Object.entries(sections)) {
      const to =
        into.creates && section === "pre-data" ? [here(env, "postgres"), "--create"] : [here(env, into.database)];
      const options = [...(into.options ?? []), ...(own ?? spec.pgRestoreExtraOptions ?? [])];
      await run(
        "pg_restore",
        [...to, "--exit-on-error", "--no-tablespaces", `--section=${section}`, ...options, dump],
        signal,
      );
    }
    await withSession(env, { database: into.database, timeoutMs: 0 }, (session) => session.query("ANALYZE"));
  } finally {
    await rm(dump, { recursive: true, force: true });
  }
}

const attributes = ["inherit", "createrole", "createdb", "login", "replication", "bypassrls"] as const;

const role = z.object({
  name: z.string(),
  held: z.record(z.enum(attributes), z.boolean()),
  connections: z.int(),
  expiry: z.string().nullable(),
  password: z.string().nullable(),
  parents: z.array(z.string()),
});

/** No imported role is a superuser. A managed database lets nobody read its passwords, so they then stay unset. */
async function importRoles(env: AgentEnvironment, wanted: readonly string[], source: Keywords, signal: AbortSignal) {
  if (wanted.length === 0) return;
  const readsPasswords = (await askServer(source, "SELECT has_table_privilege('pg_authid', 'SELECT')", signal)) === "t";
  const held = attributes.map((name) => `'${name}', rol${name === "login" ? "canlogin" : name}`).join(", ");
  const query = `
    SELECT rolname AS name, json_build_object(${held}) AS held, rolconnlimit AS connections,
           rolvaliduntil::text AS expiry, ${readsPasswords ? "rolpassword" : "NULL"} AS password,
           ARRAY(SELECT pg_get_userbyid(roleid) FROM pg_auth_members WHERE member = r.oid) AS parents
    FROM ${readsPasswords ? "pg_authid" : "pg_roles"} r`;
  const all = z.array(role).parse(await rowsOn(source, query, signal));
  const missing = wanted.find((name) => name !== "*" && !all.some((each) => each.name === name));
  if (missing) throw new Error(`it has no role ${missing}`);
  const isOurs = (name: string): boolean => /^(postgres$|pg_|cnpg_)/.test(name) || name === replicationUser;
  const roles = all.filter(({ name }) => !isOurs(name) && (wanted.includes("*") || wanted.includes(name)));
  await withSession(env, { timeoutMs: 0 }, async (session) => {
    for (const { name, held, connections, expiry, password } of roles) {
      const words = [
        ...attributes.map((attribute) => `${held[attribute] ? "" : "NO"}${attribute}`),
        `CONNECTION LIMIT ${connections}`,
        ...(expiry ? [`VALID UNTIL ${literal(expiry)}`] : []),
        ...(password ? [`PASSWORD ${literal(password)}`] : []),
      ];
      await session.query(`CREATE ROLE ${identifier(name)} ${words.join(" ")}`);
    }
    for (const { name, parents } of roles) {
      for (const parent of parents.filter((each) => each.startsWith("pg_") || roles.some((one) => one.name === each))) {
        await session.query(`GRANT ${identifier(parent)} TO ${identifier(name)}`);
      }
    }
  });
}

/** The schemas and extensions of a database. */
import type { Database } from "../../../kinds/database.ts";
import { identifier, literal } from "../quote.ts";
import type { Session } from "../session.ts";
import { rowOf, runAll, withClauses } from "./statements.ts";

export type EntryOf<List extends "schemas" | "extensions" | "fdws" | "servers"> = NonNullable<
  Database["spec"][List]
>[number];

export async function keepSchema(session: Session, { name, ensure, owner }: EntryOf<"schemas">): Promise<void> {
  const sql = "SELECT pg_get_userbyid(nspowner) AS owner FROM pg_namespace WHERE nspname = $1";
  const [held, schema] = [await rowOf<{ owner: string }>(session, sql, name), `SCHEMA ${identifier(name)}`];
  if (ensure === "absent") return runAll(session, [held && `DROP ${schema}`]);
  await runAll(session, [
    !held && `CREATE ${schema}`,
    owner !== undefined && owner !== held?.owner && `ALTER ${schema} OWNER TO ${identifier(owner)}`,
  ]);
}

export async function keepExtension(session: Session, entry: EntryOf<"extensions">): Promise<void> {
  const { name, ensure, version, schema } = entry;
  const held = await rowOf<{ version: string; schema: string }>(
    session,
    `SELECT extversion AS version, nspname AS schema
     FROM pg_extension JOIN pg_namespace ON pg_namespace.oid = extnamespace WHERE extname = $1`,
    name,
  );
  const extension = `EXTENSION ${identifier(name)}`;
  if (ensure === "absent") return runAll(session, [held && `DROP ${extension}`]);
  if (held) {
    return runScript(session, [
      version && version !== held.version && `ALTER ${extension} UPDATE TO ${literal(version)}`,
      schema && schema !== held.schema && `ALTER ${extension} SET SCHEMA ${identifier(schema)}`,
    ]);
  }
  // Left to the session's search path, it would go into pg_catalog.
  const fixed = "SELECT FROM pg_available_extension_versions WHERE name = $1 AND schema IS NOT NULL";
  const target = schema ?? ((await rowOf(session, fixed, name)) ? undefined : "public");
  const clauses = [extension, target && `SCHEMA ${identifier(target)}`, version && `VERSION ${literal(version)}`];
  await runScript(session, [withClauses("CREATE", clauses)]);
}

/** The application may read the tables that the superuser makes in `public`. An extension's own are not meant. */
async function runScript(session: Session, statements: readonly (string | false | undefined)[]): Promise<void> {
  if (!statements.some(Boolean)) return;
  const reader = await rowOf<{ name: string }>(
    session,
    `SELECT pg_get_userbyid(grantee) AS name FROM pg_default_acl, aclexplode(defaclacl), pg_database
     WHERE pg_get_userbyid(defaclrole) = current_user AND defaclnamespace = to_regnamespace('public')
       AND defaclobjtype = 'r' AND privilege_type = 'SELECT' AND datname = current_database() AND grantee = datdba`,
  );
  const defaults = "ALTER DEFAULT PRIVILEGES IN SCHEMA public";
  await runAll(session, [
    reader && `${defaults} REVOKE SELECT ON TABLES FROM ${identifier(reader.name)}`,
    ...statements,
    reader && `${defaults} GRANT SELECT ON TABLES TO ${identifier(reader.name)}`,
  ]);
}

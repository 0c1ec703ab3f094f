/** The roles, the database and the user's own SQL that a Cluster's first data gets. */
import { messageOf } from "../../kube/errors.ts";
import { type AgentEnvironment, replicationUser } from "../agent-environment.ts";
import type { Initdb } from "../protocol/settings.ts";
import { identifier } from "./quote.ts";
import type { ReadKey } from "./read-key.ts";
import { secretScriptFault } from "./script-fault.ts";
import { withSession } from "./session.ts";

/** What pg_rewind calls on its source. */
const rewindFunctions = [
  "pg_ls_dir(text, boolean, boolean)",
  "pg_stat_file(text, boolean)",
  "pg_read_binary_file(text)",
  "pg_read_binary_file(text, bigint, bigint, boolean)",
];

const hooks = ["postInitSQL", "postInitTemplateSQL", "postInitApplicationSQL"] as const;

/** SQL of the user's, and the field that it came from. */
export interface Script {
  readonly field: string;
  readonly sql: string;
}
export type Scripts = ReadonlyMap<(typeof hooks)[number], readonly Script[]>;

/** Within a hook, statements come first, then Secrets, then ConfigMaps. */
export async function readScripts(initdb: Initdb, read: ReadKey): Promise<Scripts> {
  const scriptsOf = (hook: (typeof hooks)[number]) => {
    const fetched = (list: "secretRefs" | "configMapRefs") =>
      (initdb[`${hook}Refs`]?.[list] ?? []).map(async (reference, index) => ({
        field: `${hook}Refs.${list}[${index}]`,
        sql: await read(list === "secretRefs" ? "Secret" : "ConfigMap", reference),
      }));
    const inline = (initdb[hook] ?? []).map((sql, index) => ({ field: `${hook}[${index}]`, sql }));
    return Promise.all([...inline, ...fetched("secretRefs"), ...fetched("configMapRefs")]);
  };
  return new Map(await Promise.all(hooks.map(async (hook) => [hook, await scriptsOf(hook)] as const)));
}

export async function runScripts(
  env: AgentEnvironment,
  database: string,
  scripts: readonly Script[] = [],
): Promise<void> {
  if (scripts.length === 0) return;
  await withSession(env, { database, timeoutMs: 0, plain: true }, async (session) => {
    // A statement may hold a password, and so may its error.
    await session.query(unlogged);
    for (const { field, sql } of scripts) {
      await session.query(sql).catch((error: unknown) => {
        const why = field.includes("secretRefs") ? secretScriptFault(error, sql) : messageOf(error);
        throw new Error(`bootstrap.initdb.${field} failed: ${why}`);
      });
    }
  });
}

/** A copy may have the roles and the database already, and so may the user's SQL have made them. */
export async function populate(env: AgentEnvironment, spec: Initdb, scripts: Scripts = new Map()): Promise<void> {
  const [owner, database] = [identifier(spec.owner), identifier(spec.database)];
  const ours = (sql: string, values: string[] = [], inDatabase?: string) =>
    withSession(env, { database: inDatabase, timeoutMs: 0 }, (session) => session.query(sql, values));
  for (const role of [replicationUser, spec.owner]) {
    const { rowCount } = await ours("SELECT FROM pg_roles WHERE rolname = $1", [role]);
    if (!rowCount) await ours(`CREATE ROLE ${identifier(role)} LOGIN`);
  }
  await ours(`ALTER ROLE ${replicationUser} LOGIN REPLICATION`);
  await ours(`GRANT EXECUTE ON FUNCTION ${rewindFunctions.join(", ")} TO ${replicationUser}`);
  await runScripts(env, "postgres", scripts.get("postInitSQL"));
  await runScripts(env, "template1", scripts.get("postInitTemplateSQL"));
  if (!(await ours("SELECT FROM pg_database WHERE datname = $1", [spec.database])).rowCount) {
    await ours(`CREATE DATABASE ${database} OWNER ${owner}`);
    // psql in the pod is the superuser, and the application could not otherwise read a table made that way.
    await ours(`ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT SELECT ON TABLES TO ${owner}`, [], spec.database);
  }
  await runScripts(env, spec.database, scripts.get("postInitApplicationSQL"));
}

const unlogged = `
  SET log_min_error_statement = panic; SET log_statement = none; SET log_min_duration_statement = -1;
  SET log_min_duration_sample = -1; SET log_transaction_sample_rate = 0; SET log_min_messages = fatal;
  SET pgaudit.log = none; SET pg_stat_statements.track = none`;

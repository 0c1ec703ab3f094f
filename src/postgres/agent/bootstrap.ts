import { rm } from "node:fs/promises";
import { userInfo } from "node:os";
import type { Client } from "../../kube/client.ts";
import { messageOf } from "../../kube/errors.ts";
import { ConfigMap, Secret } from "../../kube/generated/core.ts";
import { type AgentEnvironment, replicationUser } from "../agent-environment.ts";
import type { Initdb, Settings, Tuning } from "../protocol/settings.ts";
import { parameterLines, raisedParameters, userParameters } from "./configuration.ts";
import { copyExternal, type ReadKey } from "./external-copy.ts";
import { replaceFile } from "./files.ts";
import { runInitdb } from "./initdb.ts";
import { Postmaster } from "./postmaster.ts";
import { readControlData, run } from "./programs.ts";
import { identifier } from "./quote.ts";
import { secretScriptFault } from "./script-fault.ts";
import { withSession } from "./session.ts";
import type { NewData } from "./volume.ts";

/** What pg_rewind calls on its source. */
const rewindFunctions = [
  "pg_ls_dir(text, boolean, boolean)",
  "pg_stat_file(text, boolean)",
  "pg_read_binary_file(text)",
  "pg_read_binary_file(text, bigint, bigint, boolean)",
];

const hooks = ["postInitSQL", "postInitTemplateSQL", "postInitApplicationSQL"] as const;
/** By hook, the SQL to run and the field that it came from. */
type Scripts = ReadonlyMap<(typeof hooks)[number], readonly { readonly field: string; readonly sql: string }[]>;

/** Makes a Cluster's first data, new or copied, with its roles, its database and the user's own SQL. */
export async function bootstrap(
  env: AgentEnvironment,
  client: Client,
  target: NewData,
  { initdb, source, tuning }: Settings,
  signal: AbortSignal,
): Promise<void> {
  const read = keyReader(client, env.pod.namespace, signal);
  const scripts = await readScripts(initdb, read);
  if (source) await copyExternal(env, source, target, read, signal);
  else await runInitdb(initdb, target, signal);
  const staged = { ...env, dataFolder: target.folder };
  await withPrivateServer(staged, tuning, signal, () => populate(staged, initdb, scripts));
  await run("initdb", ["--sync-only", `--pgdata=${target.folder}`], signal);
}

/** The operator grants the right to these objects, by name, until the Cluster is initialised. */
function keyReader(client: Client, namespace: string, signal: AbortSignal): ReadKey {
  return async (kind, { name, key }) => {
    const object = await client.get(kind === "Secret" ? Secret : ConfigMap, { namespace, name }, { signal });
    const value = object?.data?.[key];
    if (value === undefined) throw new Error(`the ${kind} ${name} ${object ? `has no key ${key}` : "does not exist"}`);
    return kind === "Secret" ? Buffer.from(value, "base64").toString() : value;
  };
}

/** Within a hook, statements come first, then Secrets, then ConfigMaps. */
async function readScripts(initdb: Initdb, read: ReadKey): Promise<Scripts> {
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

/** Runs PostgreSQL on its socket alone, with the user's parameters, since their SQL may need a preloaded library. */
async function withPrivateServer(
  env: AgentEnvironment,
  tuning: Tuning,
  signal: AbortSignal,
  use: () => Promise<void>,
): Promise<void> {
  const folder = env.dataFolder;
  // A copy brings its source's settings and role.
  for (const name of ["postgresql.auto.conf", "standby.signal", "recovery.signal"]) {
    await rm(`${folder}/${name}`, { force: true });
  }
  const { floors } = await readControlData(folder);
  const parameters = { ...userParameters(tuning), ...raisedParameters(tuning, floors) };
  const files = {
    config_file: parameterLines(parameters),
    hba_file: "local all postgres peer map=local\n",
    ident_file: `local ${identifier(userInfo().username)} postgres\n`,
  };
  const pathOf = (name: string): string => `${env.runFolder}/bootstrap.${name}`;
  for (const [name, text] of Object.entries(files)) await replaceFile(pathOf(name), text);
  const postmaster = new Postmaster(folder, {
    ...Object.fromEntries(Object.keys(files).map((name) => [name, pathOf(name)])),
    listen_addresses: "",
    port: String(env.address.port),
    unix_socket_directories: env.runFolder,
    fsync: "off",
    // A copy's subscriptions must not take changes from their publisher into data that may yet be thrown away.
    max_logical_replication_workers: "0",
  });
  const abort = (): void => postmaster.requestFastShutdown();
  signal.addEventListener("abort", abort);
  try {
    while (!(await postmaster.acceptsConnections())) {
      signal.throwIfAborted();
      if (await postmaster.exitsWithin(20)) throw new Error(`PostgreSQL did not start: ${postmaster.cause}`);
    }
    await use();
  } finally {
    signal.removeEventListener("abort", abort);
    postmaster.requestFastShutdown();
    await postmaster.exited;
  }
}

/** A copy may have the roles and the database already, and so may the user's SQL have made them. */
async function populate(env: AgentEnvironment, spec: Initdb, scripts: Scripts): Promise<void> {
  const [owner, database] = [identifier(spec.owner), identifier(spec.database)];
  const ours = (sql: string, values: string[] = [], inDatabase?: string) =>
    withSession(env, { database: inDatabase, timeoutMs: 0 }, (session) => session.query(sql, values));
  const theirs = async (hook: (typeof hooks)[number], inDatabase: string): Promise<void> => {
    if (!scripts.get(hook)?.length) return;
    await withSession(env, { database: inDatabase, timeoutMs: 0, plain: true }, async (session) => {
      // A statement may hold a password, and so may its error.
      await session.query(unlogged);
      for (const { field, sql } of scripts.get(hook) ?? []) {
        await session.query(sql).catch((error: unknown) => {
          const why = field.includes("secretRefs") ? secretScriptFault(error, sql) : messageOf(error);
          throw new Error(`bootstrap.initdb.${field} failed: ${why}`);
        });
      }
    });
  };
  for (const role of [replicationUser, spec.owner]) {
    const { rowCount } = await ours("SELECT FROM pg_roles WHERE rolname = $1", [role]);
    if (!rowCount) await ours(`CREATE ROLE ${identifier(role)} LOGIN`);
  }
  await ours(`ALTER ROLE ${replicationUser} LOGIN REPLICATION`);
  await ours(`GRANT EXECUTE ON FUNCTION ${rewindFunctions.join(", ")} TO ${replicationUser}`);
  await theirs("postInitSQL", "postgres");
  await theirs("postInitTemplateSQL", "template1");
  if (!(await ours("SELECT FROM pg_database WHERE datname = $1", [spec.database])).rowCount) {
    await ours(`CREATE DATABASE ${database} OWNER ${owner}`);
    // psql in the pod is the superuser, and the application could not otherwise read a table made that way.
    await ours(`ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT SELECT ON TABLES TO ${owner}`, [], spec.database);
  }
  await theirs("postInitApplicationSQL", spec.database);
}

const unlogged = `
  SET log_min_error_statement = panic; SET log_statement = none; SET log_min_duration_statement = -1;
  SET log_min_duration_sample = -1; SET log_transaction_sample_rate = 0; SET log_min_messages = fatal;
  SET pgaudit.log = none; SET pg_stat_statements.track = none`;

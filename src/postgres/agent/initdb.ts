import { messageOf } from "../../kube/errors.ts";
import { type AgentEnvironment, replicationUser } from "../agent-environment.ts";
import type { Initdb } from "../protocol/settings.ts";
import { Postmaster } from "./postmaster.ts";
import { run } from "./programs.ts";
import { identifier } from "./quote.ts";
import { withSession } from "./session.ts";

/** What pg_rewind calls on its source. */
const rewindFunctions = [
  "pg_ls_dir(text, boolean, boolean)",
  "pg_stat_file(text, boolean)",
  "pg_read_binary_file(text)",
  "pg_read_binary_file(text, bigint, bigint, boolean)",
];

/** Makes a new database system in `folder`, with its roles, its database and the user's own SQL. */
export async function initialise(
  env: AgentEnvironment,
  folder: string,
  spec: Initdb,
  signal: AbortSignal,
): Promise<void> {
  const options = [
    `--pgdata=${folder}`,
    "--username=postgres",
    "--auth-local=trust",
    "--auth-host=reject",
    `--encoding=${spec.encoding ?? "UTF8"}`,
    `--lc-collate=${spec.localeCollate ?? "C"}`,
    `--lc-ctype=${spec.localeCType ?? "C"}`,
    "--no-sync",
  ];
  await run("initdb", options, signal);
  if (spec.dataChecksums !== undefined) await setChecksums(folder, spec.dataChecksums, signal);

  const postmaster = new Postmaster(folder, {
    listen_addresses: "",
    port: String(env.address.port),
    unix_socket_directories: env.runFolder,
    fsync: "off",
  });
  const abort = (): void => postmaster.requestFastShutdown();
  signal.addEventListener("abort", abort);
  try {
    while (!(await postmaster.acceptsConnections())) {
      signal.throwIfAborted();
      if (await postmaster.exitsWithin(20)) throw new Error(`PostgreSQL did not start: ${postmaster.cause}`);
    }
    await populate(env, spec);
  } finally {
    signal.removeEventListener("abort", abort);
    postmaster.requestFastShutdown();
    await postmaster.exited;
  }
  await run("initdb", ["--sync-only", `--pgdata=${folder}`], signal);
}

/** initdb's own default and options for this differ between major versions. */
async function setChecksums(folder: string, wanted: boolean, signal: AbortSignal): Promise<void> {
  const enabled = !/checksum version:\s+0/.test(await run("pg_controldata", ["--pgdata", folder], signal));
  if (enabled === wanted) return;
  await run("pg_checksums", [wanted ? "--enable" : "--disable", "--no-sync", `--pgdata=${folder}`], signal);
}

async function populate(env: AgentEnvironment, spec: Initdb): Promise<void> {
  const [owner, database] = [identifier(spec.owner), identifier(spec.database)];
  const ours = (statements: readonly string[], inDatabase?: string): Promise<void> =>
    withSession(env, { database: inDatabase, timeoutMs: 0 }, async (session) => {
      for (const statement of statements) await session.query(statement);
    });
  const theirs = async (
    field: "postInitSQL" | "postInitTemplateSQL" | "postInitApplicationSQL",
    inDatabase: string,
  ) => {
    if (!spec[field]?.length) return;
    await withSession(env, { database: inDatabase, timeoutMs: 0, plain: true }, async (session) => {
      // A statement may hold a password.
      await session.query("SET log_min_error_statement = panic");
      for (const [index, statement] of spec[field]?.entries() ?? []) {
        await session.query(statement).catch((error: unknown) => {
          throw new Error(`bootstrap.initdb.${field}[${index}] failed: ${messageOf(error)}`);
        });
      }
    });
  };
  await ours([
    `CREATE ROLE ${replicationUser} LOGIN REPLICATION`,
    `GRANT EXECUTE ON FUNCTION ${rewindFunctions.join(", ")} TO ${replicationUser}`,
    `CREATE ROLE ${owner} LOGIN`,
  ]);
  await theirs("postInitSQL", "postgres");
  await theirs("postInitTemplateSQL", "template1");
  if (spec.database !== "postgres") {
    await ours([`CREATE DATABASE ${database} OWNER ${owner}`]);
    // psql in the pod is the superuser, and the application could not otherwise read a table made that way.
    await ours([`ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT SELECT ON TABLES TO ${owner}`], spec.database);
  }
  await theirs("postInitApplicationSQL", spec.database);
}

import pg from "pg";
import { closeSession, type Session } from "../agent/session.ts";
import type { AgentEnvironment } from "../agent-environment.ts";
import { metricsUser } from "./query.ts";
import type { Row } from "./rows.ts";

/** The agent also guards the primary's deadline, so no query may fill its memory or keep it busy. */
export const queryLimits = { resultBytes: 256 * 1024, timeoutMs: 10_000, series: 10_000 } as const;

const options = {
  search_path: "pg_catalog,public,pg_temp",
  default_transaction_read_only: "on",
  statement_timeout: queryLimits.timeoutMs,
  lock_timeout: "1s",
  timezone: "UTC",
  datestyle: "ISO",
  intervalstyle: "postgres",
};

/** Runs queries as the monitoring role, over one session at a time. */
export class Reader {
  readonly #env: AgentEnvironment;
  #session: Session | undefined;

  constructor(env: AgentEnvironment) {
    this.#env = env;
  }

  /** In a read-only transaction, which is rolled back. It gives no rows unless the predicate holds. */
  async read(database: string, sql: string, predicate?: string): Promise<Row[]> {
    try {
      const session = await this.#sessionOn(database);
      await session.query("BEGIN READ ONLY");
      const wanted = !predicate || Object.values((await limited(session, predicate))[0] ?? {})[0] === "t";
      const rows = wanted ? await limited(session, sql) : [];
      await session.query("ROLLBACK");
      return rows;
    } catch (error) {
      this.close();
      throw error;
    }
  }

  close(): void {
    closeSession(this.#session);
    this.#session = undefined;
  }

  async #sessionOn(database: string): Promise<Session> {
    if (this.#session?.database === database) return this.#session;
    this.close();
    const session = new pg.Client({
      host: this.#env.runFolder,
      port: this.#env.address.port,
      user: metricsUser,
      database,
      application_name: metricsUser,
      connectionTimeoutMillis: 5000,
      query_timeout: queryLimits.timeoutMs + 1000,
      options: Object.entries(options)
        .map(([name, value]) => `-c ${name}=${value}`)
        .join(" "),
      types: { getTypeParser: () => String },
    });
    session.on("error", () => closeSession(session));
    this.#session = session;
    await session.connect();
    return session;
  }
}

async function limited(session: Session, text: string): Promise<Row[]> {
  const { stream } = session.connection;
  let bytes = 0;
  const count = (chunk: Buffer): void => {
    bytes += chunk.length;
    if (bytes > queryLimits.resultBytes)
      stream.destroy(new Error(`its result exceeds ${queryLimits.resultBytes / 1024} KiB`));
  };
  stream.prependListener("data", count);
  try {
    // The extended protocol takes one statement only, so none can end the transaction and begin another.
    const query = { text, queryMode: "extended" };
    const { rows } = await session.query<Row>(query);
    if (stream.errored) throw stream.errored;
    return rows;
  } finally {
    stream.off("data", count);
  }
}

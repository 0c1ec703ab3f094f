import pg from "pg";
import type { AgentEnvironment } from "../../agent-environment.ts";
import { type Session, withSession } from "../session.ts";

/** What was declared cannot be had, as opposed to a server that has gone away. */
export class Refusal extends Error {}

/** A broken connection, a shutdown and a server that has become read-only say nothing about the order. */
const passing = /^(08|57P|25006)/;

/** Why the attempt was refused, if it was. Any other failure is thrown. */
export async function refusalOf(attempt: () => Promise<unknown>): Promise<string | undefined> {
  try {
    await attempt();
    return undefined;
  } catch (error) {
    if (error instanceof Refusal) return error.message;
    if (!(error instanceof pg.DatabaseError) || passing.test(error.code ?? "")) throw error;
    // Only what stands in a drop's way: another detail may quote a row, or change from one try to the next.
    const detail = error.code === "2BP01" ? ` (${error.detail?.split("\n")[0]})` : "";
    return `${error.message}${detail}`.slice(0, 300);
  }
}

/** A change is reported only once the standbys hold it, so that no failover brings back a password or a role. */
export function withDurableSession<T>(
  env: AgentEnvironment,
  database: string,
  use: (session: Session) => Promise<T>,
): Promise<T> {
  return withSession(env, { database, timeoutMs: 0 }, async (session) => {
    await session.query("SET synchronous_commit = on");
    return use(session);
  });
}

/** Runs the statements that are there, in one transaction. */
export async function runAll(session: Session, statements: readonly (string | false | undefined)[]): Promise<void> {
  const text = statements.filter(Boolean).join("; ");
  if (text) await session.query(text);
}

/** The words that are there, or nothing if `clauses` has none. */
export function withClauses(start: string, clauses: readonly (string | false | undefined)[]): string | undefined {
  const rest = clauses.filter(Boolean).join(" ");
  return rest ? `${start} ${rest}` : undefined;
}

export async function rowOf<Row extends pg.QueryResultRow>(
  session: Session,
  sql: string,
  ...values: readonly unknown[]
): Promise<Row | undefined> {
  return (await session.query<Row>(sql, [...values])).rows[0];
}

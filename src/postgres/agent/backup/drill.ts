import pg from "pg";
import { messageOf } from "../../../kube/errors.ts";
import type { AgentEnvironment } from "../../agent-environment.ts";
import type { Drill } from "../../backup/contract.ts";
import { run } from "../programs.ts";
import { withSession } from "../session.ts";
import { LastingFault } from "./archivist.ts";

/** Checks every table and B-tree index of a restored copy, and then asks the user's own question. */
export async function checkRestored(env: AgentEnvironment, { query, database }: Drill, signal: AbortSignal) {
  const server = [`--host=${env.runFolder}`, `--port=${env.address.port}`, "--username=postgres"];
  await run("pg_amcheck", [...server, "--all", "--install-missing", "--heapallindexed"], signal).catch(
    (error: unknown) => {
      signal.throwIfAborted();
      throw new LastingFault(messageOf(error));
    },
  );
  if (!query) return;
  const rows = await withSession(env, { database, timeoutMs: 0, plain: true }, async (session) => {
    await session.query("BEGIN READ ONLY");
    // The extended protocol takes one statement only, and two rows are enough to know that there are too many.
    await session.query({ text: `DECLARE drill CURSOR FOR ${query}`, name: "drill" });
    return (await session.query({ text: "FETCH 2 FROM drill", rowMode: "array" })).rows;
  }).catch((error: unknown) => {
    throw error instanceof pg.DatabaseError ? new LastingFault(`the query failed: ${error.message}`) : error;
  });
  const [first] = rows[0] ?? [];
  if (rows.length === 1 && first === true) return;
  // Its answer may be private, and a status is not.
  const answer =
    rows.length !== 1 ? `${rows.length ? "more than one" : "no"} row` : first === false ? "false" : "no boolean";
  throw new LastingFault(`the query gave ${answer}, and must give true`);
}

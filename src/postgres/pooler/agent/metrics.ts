import { messageOf } from "../../../kube/errors.ts";
import { warner } from "../../agent/log.ts";
import { Exposition } from "../../metrics/exposition.ts";
import type { ConsoleRow, Pgbouncer } from "./pgbouncer.ts";

const poolModes: Readonly<Record<string, number>> = { session: 1, transaction: 2, statement: 3 };

/** Gives the collector of `cnpg_pgbouncer_*`: a metric for each number that this version's console shows. */
export function pgbouncerMetrics(pgbouncer: Pgbouncer): () => Promise<string> {
  const warn = warner();
  let [collections, errors] = [0, 0];
  return async () => {
    const [out, startedAt] = [new Exposition(), performance.now()];
    const failure = await collect(pgbouncer, out).then(() => undefined, messageOf);
    warn(failure && `cannot collect its metrics: ${failure}`);
    if (failure) errors++;
    const own = (name: string, help: string, type?: "counter") => out.family(`cnpg_pgbouncer_${name}`, help, type);
    const collector = { collector: "Collect.up" };
    own("up", "Whether PgBouncer's console answers.")(!failure);
    own("last_collection_error", "Whether this collection failed.")(Boolean(failure));
    own("collections_total", "Collections so far.", "counter")(++collections);
    own("collection_errors_total", "Failed collections so far.", "counter")(errors, collector);
    own("collection_duration_seconds", "How long this collection took.")(
      (performance.now() - startedAt) / 1000,
      collector,
    );
    return out.toString();
  };
}

async function collect(pgbouncer: Pgbouncer, out: Exposition): Promise<void> {
  function add(topic: string, columns: ConsoleRow, labels?: Record<string, string>): void {
    for (const [column, value] of Object.entries(columns)) {
      const number = column === "pool_mode" ? poolModes[String(value)] : Number(value ?? undefined);
      if (number === undefined || Number.isNaN(number)) continue;
      out.family(`cnpg_pgbouncer_${topic}_${column}`, `${column} in SHOW ${topic.toUpperCase()}.`)(number, labels);
    }
  }
  for (const { list, items = null } of await pgbouncer.command("SHOW LISTS")) add("lists", { [String(list)]: items });
  for (const { database, user, ...columns } of await pgbouncer.command("SHOW POOLS")) {
    add("pools", columns, { database: String(database), user: String(user) });
  }
  for (const { database, ...columns } of await pgbouncer.command("SHOW STATS")) {
    add("stats", columns, { database: String(database) });
  }
}

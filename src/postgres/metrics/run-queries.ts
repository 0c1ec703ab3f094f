import { messageOf } from "../../kube/errors.ts";
import { Exposition } from "./exposition.ts";
import { databasePattern, isInRange, type Query } from "./query.ts";
import { queryLimits, type Reader } from "./reader.ts";
import { addRow } from "./rows.ts";

export interface ServerFacts {
  /** As in `server_version_num`. */
  readonly version: number;
  readonly primary: boolean;
  readonly applicationDatabase: string;
}

export interface QueryResults {
  readonly text: string;
  /** Why each query that failed did, by its key. The others are not affected. */
  readonly failures: ReadonlyMap<string, string>;
}

const openDatabases = `SELECT datname FROM pg_database
  WHERE datallowconn AND NOT datistemplate AND datconnlimit <> -2 AND has_database_privilege(oid, 'CONNECT')`;

export async function runQueries(
  reader: Reader,
  queries: readonly Query[],
  server: ServerFacts,
): Promise<QueryResults> {
  const [out, failures] = [new Exposition(), new Map<string, string>()];
  const existing = (await reader.read("postgres", openDatabases)).map(({ datname }) => String(datname));
  const byDatabase = new Map<string, Query[]>();
  for (const query of new Map(queries.map((query) => [query.key, query])).values()) {
    if ((query.primary && !server.primary) || (query.versions && !isInRange(server.version, query.versions))) continue;
    const names = query.databases?.flatMap((text) => {
      const pattern = databasePattern(text);
      return pattern ? existing.filter((name) => pattern.test(name)) : text;
    });
    for (const name of new Set(names ?? [server.applicationDatabase])) {
      byDatabase.set(name, [...(byDatabase.get(name) ?? []), query]);
    }
  }
  for (const [database, due] of byDatabase) {
    for (const query of due) {
      try {
        const rows = await reader.read(database, query.sql, query.predicate);
        const most = rows.length * query.columns.filter(({ usage }) => usage !== "LABEL" && usage !== "DISCARD").length;
        if (out.size + most > queryLimits.series)
          throw new Error(`it would make over ${queryLimits.series} series in all`);
        for (const row of rows) addRow(out, query, row);
      } catch (error) {
        failures.set(query.key, `in the database ${database}: ${messageOf(error)}`);
      }
    }
  }
  return { text: out.toString(), failures };
}

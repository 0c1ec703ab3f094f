import { z } from "zod";
import { decode } from "../protocol/wire.ts";

/** A member of `pg_monitor` and no more. It logs in as itself, so no query can reset its role to the superuser's. */
export const metricsUser = "cnpg_metrics_exporter";

export const usages = ["DISCARD", "LABEL", "COUNTER", "GAUGE", "MAPPEDMETRIC", "DURATION", "HISTOGRAM"] as const;

const column = z.object({
  column: z.string(),
  /** Of the label, or the end of the metric's. */
  name: z.string(),
  usage: z.enum(usages),
  help: z.string(),
  mapping: z.record(z.string(), z.number()).optional(),
});
export type Column = z.output<typeof column>;

const query = z.object({
  /** A later query of the same key replaces it. */
  key: z.string(),
  name: z.string(),
  sql: z.string(),
  predicate: z.string().optional(),
  primary: z.boolean().optional(),
  /** A range such as `>=17.0.0`. */
  versions: z.string().optional(),
  /** Names or patterns. The default is the application's database. */
  databases: z.array(z.string()).optional(),
  columns: z.array(column),
});
/** Each of its columns gives a label, or the metric `cnpg_<name>_<column>`. */
export type Query = z.output<typeof query>;

/** The Secret in which the operator gathers a Cluster's custom queries, under `queries`. */
export const queriesSecretOf = (cluster: string): string => `${cluster}-queries`;

export function parseQueries(text: string): Query[] {
  return decode("the custom queries", z.object({ version: z.literal(1), queries: z.array(query) }), text).queries;
}

const bound = /^(>=|<=|>|<|!=?|==?)?(\d+)(?:\.(\d+))?(?:\.\d+)?$/;
const boundsOf = (range: string): string[][] =>
  range.split("||").map((all) =>
    all
      .replaceAll(/([<>=!])\s+/g, "$1")
      .trim()
      .split(/\s+/),
  );

export function isVersionRange(range: string): boolean {
  return boundsOf(range).every((all) => all.every((text) => bound.test(text)));
}

/** `version` is as in `server_version_num`. */
export function isInRange(version: number, range: string): boolean {
  function holds(text: string): boolean {
    const [, sign = "=", major, minor = 0] = bound.exec(text) ?? [];
    const difference = version - (Number(major) * 10_000 + Number(minor));
    if (sign.startsWith("!")) return difference !== 0;
    return sign.includes(difference === 0 ? "=" : difference > 0 ? ">" : "<");
  }
  return boundsOf(range).some((all) => all.every(holds));
}

/** A shell's pattern, with `*`, `?` and `[…]`. Undefined for a plain name. */
export function databasePattern(text: string): RegExp | undefined {
  if (!/[*?[]/.test(text)) return undefined;
  const source = text.replaceAll(/\[[^\]\\]+\]|\*+|\W/g, (part) => {
    if (part.startsWith("*")) return ".*";
    return part === "?" ? "." : part.length > 1 ? part : `\\${part}`;
  });
  return new RegExp(`^${source}$`, "s");
}

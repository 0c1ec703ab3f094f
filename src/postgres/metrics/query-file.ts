/** Custom queries, in the format that CloudNativePG has from postgres_exporter. */
import { parse } from "yaml";
import { z } from "zod";
import { messageOf } from "../../kube/errors.ts";
import { databasePattern, isVersionRange, type Query, usages } from "./query.ts";

export const longestFileBytes = 128 * 1024;

const word = /^[A-Za-z_][A-Za-z0-9_]*$/;

const column = z.strictObject({
  name: z.string().optional(),
  usage: z.string().toUpperCase().pipe(z.enum(usages)),
  description: z.string().optional(),
  metric_mapping: z.record(z.string(), z.number()).optional(),
  metrics_mapping: z.record(z.string(), z.number()).optional(),
});

const entry = z.strictObject({
  name: z.string().optional(),
  query: z.string().min(1),
  predicate_query: z.string().optional(),
  primary: z.boolean().optional(),
  master: z.boolean().optional(),
  runonserver: z.string().refine(isVersionRange, "expected a range such as >=17.0.0").optional(),
  target_databases: z.array(z.string().max(63).refine(isPattern, "expected a name or a pattern")).max(100).optional(),
  /** CloudNativePG ignores it too. */
  cache_seconds: z.number().optional(),
  metrics: z.array(z.record(z.string(), column)).min(1),
});

/** Throws an error that names the query and the field. */
export function parseQueryFile(text: string): Query[] {
  if (Buffer.byteLength(text) > longestFileBytes) throw new Error(`it exceeds ${longestFileBytes / 1024} KiB`);
  const { data, error } = z.record(z.string(), entry).safeParse(parseYaml(text) ?? {});
  if (!data) throw new Error([error.issues[0]?.path.join("."), error.issues[0]?.message].filter(Boolean).join(": "));
  return Object.entries(data).map(([key, { name = key, metrics, ...given }]): Query => {
    const columns = metrics.flatMap(Object.entries<z.output<typeof column>>).map(([column, about]) => ({
      column,
      name: about.name ?? column,
      usage: about.usage,
      help: about.description ?? "",
      mapping: about.metric_mapping ?? about.metrics_mapping,
    }));
    const names = [name, ...columns.filter(({ usage }) => usage !== "DISCARD").map((one) => one.name)];
    const bad = names.find((one) => !word.test(one));
    if (bad !== undefined)
      throw new Error(`${key}: ${JSON.stringify(bad)} cannot be in the name of a metric or a label`);
    return {
      key,
      name,
      sql: given.query,
      predicate: given.predicate_query,
      primary: given.primary || given.master,
      versions: given.runonserver,
      databases: given.target_databases?.length ? given.target_databases : undefined,
      columns,
    };
  });
}

function parseYaml(text: string): unknown {
  try {
    return parse(text, { merge: true, logLevel: "error" });
  } catch (error) {
    // The rest quotes the file, which may be a Secret.
    throw new Error(`it is not YAML: ${messageOf(error).split(":\n")[0]}`, { cause: error });
  }
}

function isPattern(text: string): boolean {
  try {
    databasePattern(text);
    return text !== "";
  } catch {
    return false;
  }
}

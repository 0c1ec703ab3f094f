import type { Exposition, MetricLabels } from "./exposition.ts";
import type { Column, Query } from "./query.ts";

/** As PostgreSQL writes each value. */
export type Row = Readonly<Record<string, string | null | undefined>>;

/** Adds the series of one row of a query's result. A NULL gives none. */
export function addRow(out: Exposition, query: Query, row: Row): void {
  const missing = query.columns.find(({ column, usage }) => usage !== "DISCARD" && !(column in row));
  if (missing) throw new Error(`it has no column ${missing.column}`);
  const labelled = query.columns.filter(({ usage }) => usage === "LABEL");
  const labels = Object.fromEntries(labelled.map(({ name, column }) => [name, row[column] ?? ""]));
  for (const column of query.columns) {
    const [name, text] = [`cnpg_${query.name}_${column.name}`, row[column.column]];
    if (text === null || text === undefined) continue;
    if (column.usage === "GAUGE") out.family(name, column.help)(numberIn(text, column), labels);
    if (column.usage === "COUNTER") out.family(name, column.help, "counter")(numberIn(text, column), labels);
    if (column.usage === "DURATION")
      out.family(`${name}_milliseconds`, column.help)(durationMsIn(text, column), labels);
    if (column.usage === "HISTOGRAM") addHistogram(out.family(name, column.help, "histogram"), column, row, labels);
    const mapped = column.usage === "MAPPEDMETRIC" ? column.mapping?.[text] : undefined;
    if (typeof mapped === "number") out.family(name, column.help)(mapped, labels);
  }
}

/** The column holds the buckets' upper bounds, and `_bucket`, `_sum` and `_count` after its name hold the rest. */
function addHistogram(add: ReturnType<Exposition["family"]>, column: Column, row: Row, labels: MetricLabels): void {
  const part = (suffix: string): string => row[column.column + suffix] ?? "";
  const [bounds = [], counts = []] = ["", "_bucket"].map((suffix) => part(suffix).slice(1, -1).split(","));
  const [sum, count] = [numberIn(part("_sum"), column), numberIn(part("_count"), column)];
  for (const [index, le] of bounds.entries()) add(numberIn(counts[index] ?? "", column), { ...labels, le }, "_bucket");
  add(count, { ...labels, le: "+Inf" }, "_bucket");
  add(sum, labels, "_sum");
  add(count, labels, "_count");
}

function numberIn(text: string, { column }: Column): number {
  if (text === "t" || text === "f") return Number(text === "t");
  if (text === "NaN" || (text.trim() !== "" && !Number.isNaN(Number(text)))) return Number(text);
  const time = /^\d{4}-\d\d-\d\d( .*\+00)?$/.test(text) ? text : /^\d{4}-\d\d-\d\d /.test(text) ? `${text}+00` : "";
  if (Number.isNaN(Date.parse(time))) throw new Error(`its column ${column} is not a number, a boolean or a time`);
  return Date.parse(time) / 1000;
}

const unitMs: Readonly<Record<string, number>> = { ns: 1e-6, us: 1e-3, ms: 1, s: 1000, m: 60_000, h: 3_600_000 };

/** Such as `1m30s`, or an interval of days and hours. */
function durationMsIn(text: string, { column }: Column): number {
  const units = text.replace(
    /^(?:(\d+) days? ?)?(?:(\d+):(\d+):([\d.]+))?$/,
    (_, days = 0, hours = 0, minutes = 0, seconds = 0) => `${Number(days) * 24 + Number(hours)}h${minutes}m${seconds}s`,
  );
  if (!/^([\d.]+([num]?s|m|h))+$/.test(units)) throw new Error(`its column ${column} is not a duration`);
  const parts = [...units.matchAll(/([\d.]+)([a-z]+)/g)];
  return parts.reduce((sum, [, amount, unit = ""]) => sum + Number(amount) * (unitMs[unit] ?? 0), 0);
}

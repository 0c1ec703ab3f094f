import { parse } from "csv-parse/sync";
import { messageOf } from "../../kube/errors.ts";
import { isRecord } from "../../kube/kind.ts";
import { documentsOf } from "../files/documents.ts";
import type { Source } from "../files/source.ts";
import type { Warnings } from "../warnings.ts";

export interface Row {
  /** By column, spelt as in `columnOf`. An empty cell is left out. */
  readonly cells: ReadonlyMap<string, string>;
  /** `file:line`. */
  readonly place: () => string;
}

/** A catalogue's file, whatever its format. */
export interface Table {
  /** `region`, `date` and the like, where the format has room for them. */
  readonly header: ReadonlyMap<string, string>;
  readonly rows: readonly Row[];
}

const synonyms = new Map([
  ["instance-type", "name"],
  ["architecture", "arch"],
  ["vcpu", "cpu"],
  ["vcpus", "cpu"],
  ["memory-mib", "memory"],
  ["allocatable-memory-mi-b", "allocatable-memory-mib"],
  ["memory-mi-b", "memory"],
  ["memory-gi-b", "memory-gib"],
  ["price", "on-demand-price"],
  ["hourly-price", "on-demand-price"],
  ["gpu", "gpu-count"],
  ["gpus", "gpu-count"],
  ["zone", "zones"],
]);

/** `On-demand price`, `on_demand_price` and `onDemandPrice` are one column. A label's key stays as it is. */
function columnOf(heading: string): string {
  if (heading.includes("/")) return heading.trim();
  const words = heading
    .replace(/(?<=[a-z]{2})(?=[A-Z])/g, " ")
    .toLowerCase()
    .match(/[\p{L}\d]+/gu);
  const column = words?.join("-") ?? "";
  return synonyms.get(column) ?? column;
}

function cellsOf(pairs: readonly (readonly [string, unknown])[], place: () => string): Map<string, string> {
  const cells = new Map<string, string>();
  for (const [heading, value] of pairs) {
    if (heading === "labels" && isRecord(value)) {
      for (const [key, label] of Object.entries(value)) cells.set(`label:${key}`, String(label));
      continue;
    }
    if (isRecord(value)) throw new Error(`${place()}: ${heading}: expected a single value, found a map`);
    const text = (Array.isArray(value) ? value.join(" ") : String(value ?? "")).trim();
    const column = heading.includes("/") ? `label:${heading.trim()}` : columnOf(heading);
    if (/^(|-|—|#?n\/a|na|nan|null|none)$/i.test(text)) continue;
    if (cells.has(column)) throw new Error(`${place()}: ${column}: is given twice`);
    cells.set(column, text);
  }
  return cells;
}

export function tableOf(source: Source, warnings: Warnings): Table {
  const structured =
    /\.(json|ya?ml)$/i.test(source.name) ||
    (!/\.[ct]sv$/i.test(source.name) && /^\s*[{[]|^(- |instanceTypes:)/m.test(source.text));
  return structured ? structuredTable(source, warnings) : csvTable(source);
}

function structuredTable(source: Source, warnings: Warnings): Table {
  const header = new Map<string, string>();
  const rows: Row[] = [];
  for (const { value, place } of documentsOf(source, warnings)) {
    const { instanceTypes, ...rest } =
      isRecord(value) && !("name" in value) ? value : { instanceTypes: [value].flat() };
    if (!Array.isArray(instanceTypes)) throw new Error(`${place()}: instanceTypes: expected a list of instance types`);
    for (const [key, text] of cellsOf(Object.entries(rest), place)) header.set(key, text);
    for (const [index, row] of instanceTypes.entries()) {
      const at = () => place(Array.isArray(value) ? [index] : ["instanceTypes", index]);
      if (!isRecord(row)) throw new Error(`${at()}: expected a map with name, cpu, memory and a price`);
      rows.push({ cells: cellsOf(Object.entries(row), at), place: at });
    }
  }
  return { header, rows };
}

/** Spreadsheets choose their own separator, and people put a title above the header. */
function csvTable({ name, text }: Source): Table {
  const lines = text.split("\n");
  const delimiterOf = (line: string) =>
    [",", ";", "\t", "|"].find(
      (delimiter) => line.includes(delimiter) && line.split(delimiter).some((cell) => columnOf(cell) === "name"),
    );
  const first = lines.findIndex(delimiterOf);
  if (first === -1) throw new Error(`${name}: no header row; expected columns such as name,cpu,memory,on-demand-price`);

  const rows: Row[] = [];
  let headings: readonly string[] | undefined;
  const addRow = (record: string[], line: number) => {
    const place = () => `${name}:${first + line}`;
    if (!headings) headings = record;
    else if (record.some(Boolean) && String(record) !== String(headings) && !record[0]?.startsWith("#")) {
      if (record.slice(headings.length).some(Boolean)) {
        throw new Error(
          `${place()}: ${record.length} cells under ${headings.length} headings; put quotes around a value with a separator in it`,
        );
      }
      rows.push({
        cells: cellsOf(
          headings.map((heading, index) => [heading, record[index]]),
          place,
        ),
        place,
      });
    }
    return null;
  };
  try {
    parse(lines.slice(first).join("\n"), {
      delimiter: delimiterOf(lines[first] ?? ""),
      relax_column_count: true,
      relax_quotes: true,
      trim: true,
      on_record: (record, { lines }) => addRow(record, lines),
    });
  } catch (error) {
    throw messageOf(error).startsWith(`${name}:`) ? error : new Error(`${name}: not valid CSV: ${messageOf(error)}`);
  }
  return { header: new Map(), rows };
}

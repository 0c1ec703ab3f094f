import { readFile } from "node:fs/promises";

export interface Mount {
  readonly path: string;
  readonly source: string;
  readonly readOnly: boolean;
}

const unescaped = (field: string): string =>
  field.replace(/\\([0-7]{3})/g, (_, octal: string) => String.fromCharCode(Number.parseInt(octal, 8)));

/** Reads the format of /proc/PID/mountinfo. */
export function parseMountTable(text: string): Mount[] {
  return text
    .split("\n")
    .filter(Boolean)
    .map((line) => {
      const fields = line.split(" ");
      const [path = "", options = ""] = fields.slice(4);
      const source = fields[fields.indexOf("-", 6) + 2] ?? "";
      return { path: unescaped(path), source: unescaped(source), readOnly: options.split(",").includes("ro") };
    });
}

export async function mountTable(): Promise<Mount[]> {
  return parseMountTable(await readFile("/proc/self/mountinfo", "utf8"));
}

/**
 * The topmost mount at `path`. The table is asked rather than the path, which fails once its filesystem has shut down.
 */
export async function mountAt(path: string): Promise<Mount | undefined> {
  return (await mountTable()).findLast((mount) => mount.path === path);
}

import { createHash } from "node:crypto";

/** A short fingerprint of JSON, whatever the order of its fields. */
export function digestOf(value: object): string {
  const sorted = (_: string, field: unknown): unknown =>
    field && typeof field === "object" && !Array.isArray(field)
      ? Object.fromEntries(Object.entries(field).sort(([one], [other]) => (one < other ? -1 : 1)))
      : field;
  return createHash("sha256").update(JSON.stringify(value, sorted)).digest("hex").slice(0, 16);
}

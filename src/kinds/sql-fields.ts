/** The pieces that declared roles and databases share. */
import { z } from "zod";
import { withRules } from "../sdk/schema.ts";

export const sqlText = (maxLength: number): z.ZodString =>
  z
    .string()
    .max(maxLength)
    // biome-ignore lint/suspicious/noControlCharactersInRegex: it is the one character that PostgreSQL cannot store
    .regex(/^[^\x00]*$/, "expected no NUL character");

/** PostgreSQL would cut a longer name short, and two objects could then mean one database. */
export const sqlName = withRules(sqlText(63).min(1), {
  rule: "size(bytes(self)) <= 63",
  message: "a name has at most 63 bytes",
  holds: (name) => new TextEncoder().encode(name).length <= 63,
});

export const ensure = z.enum(["present", "absent"]).default("present");
export const reclaimPolicy = z.enum(["retain", "delete"]).default("retain");

/** The API server refuses two entries of one name. */
export function namedList<Entry extends z.ZodType>(entry: Entry, most: number): z.ZodOptional<z.ZodArray<Entry>> {
  const keyed = { "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"] };
  return z.array(entry).max(most).meta(keyed).optional();
}

export const appliedStatus = { applied: z.boolean(), message: z.string(), observedGeneration: z.int() };

export const appliedColumns = [
  { name: "Age", type: "date", jsonPath: ".metadata.creationTimestamp" },
  { name: "Cluster", type: "string", jsonPath: ".spec.cluster.name" },
  { name: "PG Name", type: "string", jsonPath: ".spec.name" },
  { name: "Applied", type: "boolean", jsonPath: ".status.applied" },
  { name: "Message", type: "string", jsonPath: ".status.message" },
];

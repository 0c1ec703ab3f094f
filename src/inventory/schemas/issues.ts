import { z } from "zod";
import type { Path } from "../files/line.ts";

/** As in `spec.containers[0].resources.limits["nvidia.com/gpu"]`. */
export function fieldName(path: Path): string {
  const step = (key: PropertyKey) =>
    typeof key === "string" && /^[\w-]+$/.test(key) ? `.${key}` : `[${JSON.stringify(key)}]`;
  return path.map(step).join("").replace(/^\./, "");
}

export function valueAt(value: unknown, path: Path): unknown {
  return path.reduce((parent, key) => (parent instanceof Object ? Reflect.get(parent, key) : undefined), value);
}

const typeWords: Readonly<Record<string, string>> = {
  string: "text",
  int: "a whole number",
  number: "a number",
  boolean: "true or false",
  array: "a list",
  object: "a map",
  record: "a map",
};

/** What is wrong with a field of `object`, in a user's words. */
export function describeIssue(issue: z.core.$ZodIssue, object: unknown): string {
  const value = valueAt(object, issue.path);
  if (value === undefined) return "is required";
  const scalar = typeof value !== "object";
  const shown = typeof value === "string" ? JSON.stringify(value.slice(0, 80)) : String(value);
  const found = `found ${scalar ? shown : Array.isArray(value) ? "a list" : "a map"}`;
  switch (issue.code) {
    case "invalid_type": {
      const fix = issue.expected === "string" && scalar ? "; put it in quotes" : "";
      return `expected ${typeWords[issue.expected] ?? issue.expected}, ${found}${fix}`;
    }
    case "invalid_value":
      return `expected ${issue.values.length > 1 ? "one of " : ""}${issue.values.filter(Boolean).join(", ")}; ${found}`;
    case "too_small":
      return typeof value === "number" ? `expected at least ${issue.minimum}, ${found}` : "must not be empty";
    case "too_big":
      return `expected at most ${issue.maximum}${typeof value === "number" ? `, ${found}` : scalar ? " characters" : " items"}`;
    default:
      return scalar ? `${issue.message}; ${found}` : issue.message;
  }
}

/** The fields that `schema` knows at `path`. */
export function fieldsAt(schema: z.core.$ZodType | undefined, path: Path): string[] {
  if (schema instanceof z.ZodOptional || schema instanceof z.ZodDefault || schema instanceof z.ZodPrefault) {
    return fieldsAt(schema.unwrap(), path);
  }
  if (schema instanceof z.ZodArray) return fieldsAt(schema.element, path.slice(1));
  if (!(schema instanceof z.ZodObject)) return [];
  return path.length === 0 ? Object.keys(schema.shape) : fieldsAt(schema.shape[String(path[0])], path.slice(1));
}

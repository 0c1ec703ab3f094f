import { z } from "zod";
import { isQuantity, type Quantity } from "../kube/quantity.ts";

/** Keywords that replace what zod would write for a schema in a CRD. */
export const overrides = z.registry<{ readonly openApi: object }>();

/** A check that the API server makes, in CEL. */
export interface Rule<T> {
  readonly rule: string;
  readonly message: string;
  /** The same check in TypeScript, for objects read from files. */
  readonly holds?: (value: T) => boolean;
}

/** Refinements that stand for a CEL rule. A CRD cannot hold any other. */
export const mirroredChecks = new WeakSet<object>();

/** Adds CEL rules to a schema. Call it last, before `optional()` or `default()`. */
export function withRules<S extends z.ZodType>(schema: S, ...rules: readonly Rule<z.output<S>>[]): S {
  let checked = schema;
  for (const { holds, message } of rules) {
    if (!holds) continue;
    checked = checked.refine(holds, message);
    mirroredChecks.add(checked._zod.def.checks?.at(-1) ?? {});
  }
  const earlier = schema.meta()?.["x-kubernetes-validations"];
  const added = rules.map(({ rule, message }) => ({ rule, message }));
  return checked.meta({ "x-kubernetes-validations": [...(Array.isArray(earlier) ? earlier : []), ...added] });
}

export function immutable<S extends z.ZodType>(schema: S, message = "cannot be changed"): S {
  return withRules(schema, { rule: "self == oldSelf", message });
}

const intOrStringKeywords = { "x-kubernetes-int-or-string": true, anyOf: [{ type: "integer" }, { type: "string" }] };

export function intOrString(): z.ZodType<string | number, string | number> {
  return z.union([z.int(), z.string()]).register(overrides, { openApi: intOrStringKeywords });
}

/** An amount such as `250m` or `1.5Gi`. */
export function quantity(): z.ZodType<Quantity, Quantity> {
  const pattern = "^[+-]?([0-9]+\\.?[0-9]*|\\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$";
  return z
    .custom<Quantity>(isQuantity, "expected a quantity such as 250m, 2 or 1.5Gi")
    .register(overrides, { openApi: { ...intOrStringKeywords, pattern } });
}

/** An object that is stored as written and checked by whoever receives it, such as a pod's `affinity`. */
export function opaque<T extends object>(): z.ZodType<T, T> {
  return z
    .custom<T>((value) => typeof value === "object" && value !== null && !Array.isArray(value), "expected an object")
    .register(overrides, { openApi: { type: "object", "x-kubernetes-preserve-unknown-fields": true } });
}

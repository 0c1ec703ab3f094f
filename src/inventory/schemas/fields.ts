import { z } from "zod";
import type { LabelSelector, ObjectMeta } from "../../kube/generated/meta.ts";
import { isQuantity, toUnits } from "../../kube/quantity.ts";

type Checks<T> = { readonly [Field in keyof T]?: z.ZodType };

const unchecked = z.unknown().optional();

/**
 * An object of Kubernetes' own. `optional` and `required` are the fields that a plan reads. `others` are the rest,
 * listed so that a misspelt field can be told from one that merely has no bearing on a plan.
 */
export function fields<T>(
  optional: Checks<T>,
  { required = {}, others }: { readonly required?: Checks<T>; readonly others?: readonly (keyof T & string)[] } = {},
): z.ZodObject {
  const entries = (checks: Readonly<Record<string, z.ZodType | undefined>>) =>
    Object.entries(checks).flatMap(([field, check]) => (check ? [[field, check] as const] : []));
  const shape = Object.fromEntries([
    ...(others ?? []).map((field) => [field, unchecked]),
    ...entries(optional).map(([field, check]) => [field, check.optional()]),
    ...entries(required),
  ]);
  return others ? z.strictObject(shape) : z.object(shape);
}

export const text = z.string();
export const texts = z.array(text);
export const textMap = z.record(text, text);
export const count = z
  .int()
  .min(0)
  .max(2 ** 31 - 1);
export const oneOf = (...values: [string, ...string[]]) => z.enum(values);

export const amount = z.custom(
  (value) => isQuantity(value) && toUnits(value) < 2 ** 63 && !String(value).startsWith("-"),
  {
    error: "expected a quantity from 0 up, such as 250m, 2 or 1.5Gi",
  },
);
export const amounts = z.record(text, amount);

export const labelSelector = fields<LabelSelector>(
  {
    matchLabels: textMap,
    matchExpressions: z.array(
      z.strictObject({ key: text, operator: oneOf("In", "NotIn", "Exists", "DoesNotExist"), values: texts.optional() }),
    ),
  },
  { others: [] },
);

// Laxer than the API server, since templates leave names such as RELEASE-NAME-web.
export const name = text.max(253).regex(/^[!-.0-~]*$/, "expected a name in ASCII, without spaces or slashes");

export const metadata = fields<ObjectMeta>(
  {
    name,
    generateName: name,
    namespace: name,
    uid: text,
    labels: textMap,
    annotations: textMap,
    creationTimestamp: text,
    deletionTimestamp: text,
    ownerReferences: z.array(z.object({ kind: text, name: text, controller: z.boolean().optional() })),
  },
  {
    others: ["deletionGracePeriodSeconds", "finalizers", "generation", "managedFields", "resourceVersion", "selfLink"],
  },
);

export const conditions = z.array(
  z.object({
    type: text,
    status: text,
    reason: z.string().optional(),
    message: z.string().optional(),
    lastTransitionTime: z.string().optional(),
  }),
);

import type { Labels } from "../kube/selector.ts";

/** One condition on a node's label, whether a pod, a pool or a volume sets it. */
export interface Requirement {
  readonly key: string;
  readonly operator: "In" | "NotIn" | "Exists" | "DoesNotExist" | "Gt" | "Lt" | "Gte" | "Lte";
  readonly values?: readonly string[];
  readonly minValues?: number;
}

const wholeNumber = /^[+-]?\d+$/;

export function allows({ operator, values = [] }: Requirement, value: string | undefined): boolean {
  if (value === undefined) return operator === "NotIn" || operator === "DoesNotExist";
  if (operator === "In") return values.includes(value);
  if (operator === "NotIn") return !values.includes(value);
  if (operator === "Exists" || operator === "DoesNotExist") return operator === "Exists";
  const [limit = ""] = values;
  if (!wholeNumber.test(value) || !wholeNumber.test(limit)) return false;
  const excess = Number(value) - Number(limit);
  if (excess === 0) return operator === "Gte" || operator === "Lte";
  return excess > 0 === (operator === "Gt" || operator === "Gte");
}

export function labelOf(labels: Labels, key: string): string | undefined {
  return Object.hasOwn(labels, key) ? labels[key] : undefined;
}

export function meets(requirements: readonly Requirement[], labels: Labels): boolean {
  return requirements.every((requirement) => allows(requirement, labelOf(labels, requirement.key)));
}

const symbols = { In: "in", NotIn: "not in", Exists: "", DoesNotExist: "", Gt: ">", Lt: "<", Gte: ">=", Lte: "<=" };

function isOperator(text: string): text is Requirement["operator"] {
  return Object.hasOwn(symbols, text);
}

export function operatorOf(text: string, key: string): Requirement["operator"] {
  if (isOperator(text)) return text;
  throw new Error(`the operator "${text}" on ${key} is not one of ${Object.keys(symbols).join(", ")}`);
}

/** Much as kubectl writes a selector. */
export function describeRequirement({ key, operator, values = [] }: Requirement): string {
  if (operator === "Exists") return key;
  if (operator === "DoesNotExist") return `!${key}`;
  if (operator !== "In" && operator !== "NotIn") return `${key} ${symbols[operator]} ${values.join()}`;
  if (values.length === 1) return `${key}${operator === "In" ? "=" : "!="}${values.join()}`;
  return `${key} ${symbols[operator]} (${values.toSorted().join(", ")})`;
}

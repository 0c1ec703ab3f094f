import { allows, type Requirement } from "../kube/requirement.ts";
import type { Labels } from "../kube/selector.ts";

export { allows, type Requirement };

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

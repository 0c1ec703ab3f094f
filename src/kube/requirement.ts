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

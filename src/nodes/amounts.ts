import type { Resources } from "../catalog/instance-type.ts";
import { fromBytes, fromMilli, type Quantity, toMilli, toUnits } from "../kube/quantity.ts";

type Quantities = { readonly [resource: string]: Quantity };

export function toQuantities(resources: Resources): Record<string, string> {
  const written = (name: string, amount: number): string => {
    if (name === "cpu") return fromMilli(amount);
    return /memory|storage|hugepages/.test(name) ? fromBytes(amount) : String(amount);
  };
  return Object.fromEntries(Object.entries(resources).map(([name, amount]) => [name, written(name, amount)]));
}

/** The sum of the lists. */
export function toResources(lists: readonly (Quantities | undefined)[]): Resources {
  const total = new Map<string, number>();
  for (const [name, quantity] of lists.flatMap((list) => Object.entries(list ?? {}))) {
    total.set(name, (total.get(name) ?? 0) + (name === "cpu" ? toMilli(quantity) : toUnits(quantity)));
  }
  return Object.fromEntries(total);
}

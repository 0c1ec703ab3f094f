import type { Resources } from "../catalog/instance-type.ts";
import type { Container, LimitRange, PodSpec, PodStatus } from "../kube/generated/core.ts";
import { type Quantity, toMilli, toUnits } from "../kube/quantity.ts";
import { sortedBy } from "../planner/collections.ts";
import type { Cause } from "../planner/result.ts";

type Quantities = { readonly [resource: string]: Quantity };
type Amounts = Record<string, number>;

export function amountsOf(quantities: Quantities = {}): Amounts {
  const amounts: Amounts = {};
  for (const [name, quantity] of Object.entries(quantities)) {
    amounts[name] = name === "cpu" ? toMilli(quantity) : toUnits(quantity);
  }
  return amounts;
}

function add(total: Amounts, more: Resources): Amounts {
  for (const [name, amount] of Object.entries(more)) total[name] = (total[name] ?? 0) + amount;
  return total;
}

function raise(total: Amounts, floor: Resources): Amounts {
  for (const [name, amount] of Object.entries(floor)) total[name] = Math.max(total[name] ?? 0, amount);
  return total;
}

/** The API server turns limits into missing requests before a LimitRange gets to fill the gaps. */
function containerRequests({ resources }: Container, ranges: readonly LimitRange[]): Amounts {
  let requests: Quantities = { ...resources?.limits, ...resources?.requests };
  for (const range of ranges) {
    for (const item of range.spec?.limits ?? []) {
      if (item.type !== "Container") continue;
      requests = { ...item.min, ...item.max, ...item.default, ...item.defaultRequest, ...requests };
    }
  }
  return amountsOf(requests);
}

/** What the scheduler reserves for a pod. */
export function podRequests(spec: PodSpec, ranges: readonly LimitRange[], status?: PodStatus): Amounts {
  const statuses = [...(status?.containerStatuses ?? []), ...(status?.initContainerStatuses ?? [])];
  // While a container is resized in place, it holds the larger of the old and the new request.
  const requestsOf = (container: Container) =>
    raise(
      containerRequests(container, ranges),
      amountsOf(statuses.find(({ name }) => name === container.name)?.resources?.requests),
    );
  const [total, sidecars, startPeak]: [Amounts, Amounts, Amounts] = [{}, {}, {}];
  for (const container of spec.containers) add(total, requestsOf(container));
  for (const container of spec.initContainers ?? []) {
    if (container.restartPolicy === "Always") add(sidecars, requestsOf(container));
    else raise(startPeak, add(requestsOf(container), sidecars));
  }
  raise(add(total, sidecars), startPeak);
  const podLevel = { ...amountsOf(spec.resources?.limits), ...total, ...amountsOf(spec.resources?.requests) };
  return add(add(podLevel, amountsOf(spec.overhead)), { pods: 1 });
}

/** Zero amounts dropped and names in order, so that equal requests are written alike. */
export function tidy(amounts: Resources): Resources {
  const entries = Object.entries(amounts).filter(([, amount]) => amount > 0);
  return Object.fromEntries(sortedBy(entries, ([name]) => name));
}

/** A pod whose container asks for more or less than a LimitRange allows is never created. */
export function limitRangeBreach(spec: PodSpec, ranges: readonly LimitRange[]): Cause | undefined {
  for (const { metadata, spec: range } of ranges) {
    const object = `LimitRange/${metadata.namespace ?? "default"}/${metadata.name}`;
    for (const item of range?.limits.filter(({ type }) => type === "Container") ?? []) {
      const [least, most] = [amountsOf(item.min), amountsOf(item.max)];
      for (const container of [...spec.containers, ...(spec.initContainers ?? [])]) {
        for (const [name, amount] of Object.entries(containerRequests(container, ranges))) {
          if (amount >= (least[name] ?? 0) && amount <= (most[name] ?? Infinity)) continue;
          const message = `container ${container.name} requests an amount of ${name} that ${object} does not allow`;
          return { rule: "Invalid", object, message };
        }
      }
    }
  }
  return undefined;
}

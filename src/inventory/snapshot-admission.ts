import type { LimitRange, PodSpec } from "../kube/generated/core.ts";
import { groupedBy, sortedBy } from "../planner/collections.ts";
import type { ClusterObjects } from "./snapshot-objects.ts";

export interface Admitted {
  readonly spec: PodSpec;
  /** Still to be applied to its containers. */
  readonly limitRanges: readonly LimitRange[];
}

const builtInPriorities: readonly [string, number][] = [
  ["system-cluster-critical", 2_000_000_000],
  ["system-node-critical", 2_000_001_000],
];

/** Does to the spec of a pod that does not exist yet what the API server will do when it is created. */
export function admission(objects: ClusterObjects): (spec: PodSpec, namespace: string) => Admitted {
  const { limitRanges = [], priorityClasses = [], runtimeClasses = [] } = objects;
  const ranges = groupedBy(
    sortedBy(limitRanges, ({ metadata }) => metadata.name),
    ({ metadata }) => metadata.namespace ?? "default",
  );
  const priorities = new Map(builtInPriorities);
  for (const { metadata, value } of priorityClasses) priorities.set(metadata.name, value);
  const defaults = priorityClasses.filter(({ globalDefault }) => globalDefault).map(({ value }) => value);
  const defaultPriority = defaults.length > 0 ? Math.min(...defaults) : 0;
  const runtimes = new Map(runtimeClasses.map((runtime) => [runtime.metadata.name, runtime]));

  return (spec, namespace) => {
    const { overhead, scheduling } = runtimes.get(spec.runtimeClassName ?? "") ?? {};
    return {
      spec: {
        ...spec,
        priority: spec.priority ?? priorities.get(spec.priorityClassName ?? "") ?? defaultPriority,
        overhead: spec.overhead ?? overhead?.podFixed ?? {},
        nodeSelector: { ...scheduling?.nodeSelector, ...spec.nodeSelector },
        tolerations: [...(spec.tolerations ?? []), ...(scheduling?.tolerations ?? [])],
      },
      limitRanges: ranges.get(namespace) ?? [],
    };
  };
}

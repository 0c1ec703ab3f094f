import { groupedBy } from "../collections.ts";
import type { Pod } from "../constraints/ledger.ts";
import type { PodClass } from "../constraints/pod-classes.ts";
import { talliesOf } from "../constraints/topology.ts";

/** Pods of one class that wait for a place. The next is the last. */
export interface Queue {
  podClass: PodClass;
  readonly pods: Pod[];
}

/** A rough measure for ordering only: a core weighs as much as 4 GiB. */
function bulkOf({ size }: PodClass): number {
  return (size[0] ?? 0) / 1000 + (size[1] ?? 0) / 2 ** 32;
}

/** The important first, then those with the least choice, then the large. */
export function queuesOf(pods: readonly Pod[]): Queue[] {
  const choosiness = ({ rules, filter }: PodClass) =>
    2 * Number(filter.rules.terms.flat(2).length > 0) + Number(rules.length > 0);
  return [...groupedBy(pods, ({ wish }) => wish)]
    .map(([podClass, own]) => ({ podClass, pods: own.reverse(), choosiness: choosiness(podClass) }))
    .sort(
      (a, b) =>
        b.podClass.shape.priority - a.podClass.shape.priority ||
        b.choosiness - a.choosiness ||
        bulkOf(b.podClass) - bulkOf(a.podClass) ||
        a.podClass.shapeIndex - b.podClass.shapeIndex,
    );
}

/** For each class that others have an affinity to, those others. */
export function followersOf(queues: readonly Queue[], perHost: boolean): Map<PodClass, PodClass[]> {
  const attractions = queues.flatMap(({ podClass }) =>
    podClass.rules
      .flatMap((rule) => (rule.kind === "affinity" ? talliesOf(rule) : []))
      .filter(({ scope }) => scope.perHost === perHost)
      .map((tally) => ({ tally, podClass })),
  );
  const byTally = groupedBy(attractions, ({ tally }) => tally);
  const followers = new Map<PodClass, PodClass[]>();
  for (const { podClass } of attractions.length > 0 ? queues : []) {
    const own = podClass.counted.flatMap((tally) => byTally.get(tally) ?? []).map((it) => it.podClass);
    if (own.length > 0) followers.set(podClass, [...new Set(own)]);
  }
  return followers;
}

export function followsOnHost({ rules }: PodClass): boolean {
  return rules.some((rule) => rule.kind === "affinity" && rule.tallies.some(({ scope }) => scope.perHost));
}

import type { Resources } from "../../catalog/instance-type.ts";
import { distinct, groupedBy, sumOf } from "../../planner/collections.ts";
import type { Launch, Move, Plan, Step } from "../../planner/result.ts";
import type { Snapshot } from "../../planner/snapshot.ts";

/** Nodes that share replacements, and so go together. Groups are independent of one another. */
export interface Group {
  readonly nodes: readonly string[];
  /** Each lists only the pods that this group moves to it. */
  readonly launches: readonly Launch[];
  readonly moves: readonly Move[];
}

/** Splits the moves of these nodes into groups, in the nodes' order. */
export function groupsOf(nodes: readonly string[], moves: readonly Move[], launches: readonly Launch[]): Group[] {
  const wanted = new Set(nodes);
  const own = moves.filter(({ from }) => wanted.has(from));
  const [leaving, arriving] = [groupedBy(own, ({ from }) => from), groupedBy(own, ({ to }) => to)];
  const byName = new Map(launches.map((launch) => [launch.name, launch]));
  return nodes.flatMap((first) => {
    if (!wanted.has(first)) return [];
    const [members, shared] = [new Set([first]), new Set<Launch>()];
    for (const node of members) {
      wanted.delete(node);
      for (const launch of (leaving.get(node) ?? []).flatMap(({ to }) => byName.get(to) ?? [])) {
        if (!shared.has(launch)) for (const { from } of arriving.get(launch.name) ?? []) members.add(from);
        shared.add(launch);
      }
    }
    return {
      nodes: [...members],
      launches: [...shared].map((launch) => ({
        ...launch,
        pods: arriving.get(launch.name)?.map(({ pod }) => pod) ?? [],
      })),
      moves: [...members].flatMap((node) => leaving.get(node) ?? []),
    };
  });
}

/** The groups of a repack that can start now, all at once. */
export function consolidationsOf(plan: Plan, snapshot: Snapshot): Group[] {
  const launches = [...plan.launch, ...plan.interim];
  const steps = firstSteps(plan.steps, launches, snapshot);
  const prices = new Map(
    plan.remove.flatMap(({ name, disruption, hourlyPrice = 0 }) =>
      disruption === "Leaving" ? [] : [[name, hourlyPrice]],
    ),
  );
  const removed = steps.flatMap(({ remove }) => remove.filter((name) => prices.has(name)));
  const moves = steps.flatMap(({ moves }) => moves);
  return groupsOf(removed, moves, launches).filter(
    (group) =>
      group.launches.length === 0 ||
      sumOf(group.launches, ({ hourlyPrice }) => hourlyPrice) < sumOf(group.nodes, (name) => prices.get(name) ?? 0),
  );
}

/** The steps up to the first that needs an earlier one to be over: for its share of a limit, or to move a pod again. */
function firstSteps(steps: readonly Step[], launches: readonly Launch[], { pools, nodes }: Snapshot): readonly Step[] {
  const byName = new Map(launches.map((launch) => [launch.name, launch]));
  const sizes = new Map<string | undefined, Resources[]>(
    [...groupedBy(nodes, ({ nodePool }) => nodePool)].map(([pool, own]) => [pool, own.map(({ capacity }) => capacity)]),
  );
  const received = new Set<string>();
  const end = steps.findIndex(({ launch, moves, remove }) => {
    if (remove.some((name) => received.has(name))) return true;
    for (const { to } of moves) received.add(to);
    const launched = launch.flatMap((name) => byName.get(name) ?? []);
    return distinct(launched.map(({ nodePool }) => nodePool)).some((name) => {
      const { types = [], limits = {} } = pools.find((pool) => pool.name === name) ?? {};
      const added = launched
        .filter(({ nodePool }) => nodePool === name)
        .map(({ instanceType }) => types.find((type) => type.name === instanceType)?.capacity ?? {});
      const all = [...(sizes.get(name) ?? []), ...added];
      sizes.set(name, all);
      return Object.entries(limits).some(
        ([resource, limit]) => sumOf(all, (size) => (resource === "nodes" ? 1 : (size[resource] ?? 0))) > limit,
      );
    });
  });
  return end < 0 ? steps : steps.slice(0, end);
}

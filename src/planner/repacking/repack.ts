import { at, groupedBy } from "../collections.ts";
import type { Host, Pod } from "../constraints/ledger.ts";
import type { PodClass } from "../constraints/pod-classes.ts";
import type { World } from "../world.ts";
import { type Placement, placementsOf, Replay, type Stage } from "./outcome.ts";
import type { Permits } from "./permits.ts";
import { Search } from "./search.ts";

export interface Start {
  /** The ledger's mark from before any waiting pod was placed. */
  readonly mark: number;
  /** Placing those pods. */
  readonly stage: Stage;
  readonly trusted: ReadonlySet<Pod>;
}

/**
 * Makes the fleet cheaper, and returns the stages that get there from the cluster as it is. The search may move a pod
 * several times. Where the rules allow, each pod then goes straight to its last place, in stages of one node or few.
 */
export function repack(world: World, permits: Permits, worthOf: (podClass: PodClass) => number, start: Start): Stage[] {
  const { ledger, classes } = world;
  const existing = new Set(world.existing.values());
  const provisioned = placementsOf(
    start.stage.placed.map(({ pod }) => pod),
    existing,
  );
  const startOver = () => {
    const sealed = classes.topology.spreadScopes.filter((scope) => scope.sealed);
    ledger.rollBack(start.mark);
    for (const scope of sealed) scope.seal(true);
    return new Replay(ledger);
  };

  const search = new Search(world, permits, worthOf);
  search.run();
  if (search.stages.length === 0) return [start.stage];
  const removed = search.stages.flatMap((stage) => stage.removed).filter(({ node }) => node);
  const movers = world.pods.filter(({ host, origin }) => host !== origin);
  const moved = withinDomains(placementsOf(movers, existing));
  const byOrigin = groupedBy(
    moved.filter(({ pod }) => !start.trusted.has(pod)),
    ({ pod }) => pod.origin,
  );

  const direct = startOver();
  direct.repeat(moved.filter(({ pod }) => start.trusted.has(pod)));
  const stages: Stage[] = [];
  let waiting = byOrigin.get(undefined) ?? [];
  const placeWaiting = () => {
    waiting = direct.retry(waiting);
    stages.push(direct.endStage());
  };
  placeWaiting();
  let left: Placement[] = [];
  for (const host of removed) {
    direct.remove([host]);
    left = direct.retry([...left, ...(byOrigin.get(host) ?? [])]);
    if (left.length > 0) continue;
    stages.push(direct.endStage());
    if (waiting.length > 0) placeWaiting();
  }
  if (left.length + waiting.length === 0) return stages;

  // No direct order was found, so the stages are the search's own, with stops on the way.
  const cautious = startOver();
  cautious.repeat(provisioned);
  const first = cautious.endStage();
  if (removed.length === 0) return [first];
  const again = new Search(world, permits, worthOf);
  again.run();
  return [first, ...again.stages];
}

/**
 * Pods of one shape can swap their new places. Letting each stay in its zone where it can keeps a spread even while
 * nodes drain, so that a node need not wait for others.
 */
function withinDomains(placements: readonly Placement[]): Placement[] {
  const swapped = new Map<Placement, Pod>();
  const movers = placements.filter(({ pod }) => pod.origin && !pod.set.handover);
  for (const [{ counted }, own] of groupedBy(movers, ({ pod }) => pod.wish)) {
    const scopes = counted.map(({ scope }) => scope).filter(({ perHost }) => !perHost);
    const domainsOf = (host: Host | undefined) => scopes.map((scope) => host && scope.labelOn(host.face)).join();
    const waiting = groupedBy(
      own.map(({ pod }) => pod),
      ({ origin }) => domainsOf(origin),
    );
    const unmatched = own.filter((placement) => {
      const pod = waiting.get(domainsOf(placement.host))?.pop();
      if (pod) swapped.set(placement, pod);
      return !pod;
    });
    const others = [...waiting.values()].flat();
    for (const [index, placement] of unmatched.entries()) swapped.set(placement, at(others, index));
  }
  return placements.map((placement) => ({ ...placement, pod: swapped.get(placement) ?? placement.pod }));
}

import { distinct, sumOf } from "../collections.ts";
import type { Pod } from "../constraints/ledger.ts";
import type { PodClass } from "../constraints/pod-classes.ts";
import { fits } from "../vector.ts";
import type { World } from "../world.ts";
import { type Affords, draft } from "./draft.ts";
import { placeInBulk } from "./in-bulk.ts";
import { hostFor, placeOneByOne, sharingHosts } from "./one-by-one.ts";
import { type Queue, queuesOf } from "./queues.ts";

export interface Terms {
  /** How hard to pack. */
  readonly steps: number;
  /** Gives up once the ledger's hourly cost is sure to pass `hourlyCost`. `worthOf` is the least that a pod adds. */
  readonly ceiling?: { readonly hourlyCost: number; readonly worthOf: (podClass: PodClass) => number };
  /** Whether a spread may give up on the domains that have no node. */
  readonly maySeal?: boolean;
}

const mostBulkRounds = 12;

/** Finds a place for each pod that it can, and returns the others. */
export function settle(world: World, pods: readonly Pod[], { steps, ceiling, maySeal }: Terms): Pod[] {
  const { ledger } = world;
  let queues = queuesOf(pods);
  const waiting = () => sumOf(queues, (queue) => queue.pods.length);
  for (const queue of queues) dropHopelessPreferences(world, queue);
  placeOneByOne(world, sharingHosts(queues));
  for (let bulkRounds = 0; waiting() > 0; queues = queues.filter((queue) => queue.pods.length > 0)) {
    const picks = bulkRounds < mostBulkRounds ? draft(world, queues, affording(ledger.hourlyCost, ceiling)) : [];
    if (!picks) break;
    const share = waiting() / pods.length;
    if (placeInBulk(world, picks, steps * share) > 0) bulkRounds++;
    else if (placeOneByOne(world, queues) > 0) continue;
    else if (!relax(world, queues) && !(maySeal && seal(world, queues))) break;
  }
  return queues.flatMap((queue) => queue.pods);
}

function affording(hourlyCost: number, ceiling: Terms["ceiling"]): Affords {
  if (!ceiling) return () => true;
  let least = 0;
  return ({ podClass, price }, count) => {
    least += count * ceiling.worthOf(podClass);
    return hourlyCost + Math.max(least, price) <= ceiling.hourlyCost;
  };
}

function hasPlace(world: World, podClass: PodClass): boolean {
  const mark = world.ledger.mark();
  const found = hostFor(world, podClass) !== undefined;
  world.ledger.rollBack(mark);
  return found;
}

/** A preference for nodes that do not exist and cannot be launched is dropped at once, so the pod packs with the rest. */
function dropHopelessPreferences({ classes, shop, ledger }: World, queue: Queue): void {
  const { shapeIndex, preferences, size } = queue.podClass;
  if (!preferences.some(({ kind }) => kind === "node")) return;
  const isPossible = (podClass: PodClass) =>
    shop.profilesFor(podClass).some((profile) => shop.cheapest(profile, size)) ||
    ledger.hosts.some((host) => host.open && fits(size, host.free) && podClass.filter.accepts(host.face));
  const hopeless = preferences.filter((it) => it.kind === "node" && !isPossible(classes.keeping(shapeIndex, [it])));
  queue.podClass = classes.keeping(
    shapeIndex,
    preferences.filter((it) => !hopeless.includes(it)),
  );
}

/** Gives up one preference of each queue: the lightest that stands in the way alone, or else just the lightest. */
function relax(world: World, queues: readonly Queue[]): boolean {
  const wishing = queues.filter(({ podClass }) => podClass.preferences.length > 0);
  for (const queue of wishing) {
    const { shapeIndex, preferences } = queue.podClass;
    const lesser = preferences.map((_, index) => world.classes.keeping(shapeIndex, preferences.toSpliced(index, 1)));
    queue.podClass =
      (lesser.length > 1 ? lesser.find((it) => hasPlace(world, it)) : undefined) ?? lesser[0] ?? queue.podClass;
  }
  return wishing.length > 0;
}

/** When no node can be had in a domain that a spread waits for, it counts the real domains only, as the scheduler does. */
function seal(world: World, queues: readonly Queue[]): boolean {
  for (const { podClass } of queues) {
    const scopes = podClass.rules.flatMap((rule) => (rule.kind === "spread" ? [rule.tally.scope] : []));
    const unsealed = distinct(scopes).filter(({ sealed }) => !sealed);
    for (const chosen of [...unsealed.map((scope) => [scope]), ...(unsealed.length > 1 ? [unsealed] : [])]) {
      const mark = world.ledger.mark();
      for (const scope of chosen) {
        scope.seal(true);
        world.ledger.onRollBack(() => scope.seal(false));
      }
      if (hasPlace(world, podClass)) return true;
      world.ledger.rollBack(mark);
    }
  }
  return false;
}

import { leastBy } from "../collections.ts";
import { brokenRule, type Host } from "../constraints/ledger.ts";
import type { PodClass } from "../constraints/pod-classes.ts";
import type { Offer } from "../offers/profiles.ts";
import { addTo, fits, type Vector } from "../vector.ts";
import type { World } from "../world.ts";
import { shrink } from "./in-bulk.ts";
import { followersOf, followsOnHost, type Queue } from "./queues.ts";

/** Room that a pod should leave for the pods that must join it, and what they ask of the node. */
interface Company {
  readonly need: Vector;
  readonly followers: readonly PodClass[];
}

const mostGrowthsTried = 8;

/**
 * Places pods singly, and misses no place that the rules allow. It serves affinity within a node, which packing cannot
 * express, and whatever packing left. Returns how many it placed.
 */
export function placeOneByOne(world: World, queues: readonly Queue[]): number {
  const { ledger } = world;
  const followers = followersOf(queues, true);
  const sizes = new Map(queues.map(({ podClass, pods }) => [podClass, pods.length]));
  const known = ledger.hosts.length;
  let placed = 0;
  // Taking turns keeps a target's node from filling up before its followers come.
  for (let active = queues, before = -1; placed > before; active = active.filter(({ pods }) => pods.length > 0)) {
    before = placed;
    for (const { podClass, pods } of active) {
      const pod = pods.at(-1);
      const own = followers.get(podClass);
      const company = own && companyOf(podClass, own, sizes, pods.length);
      const host = pod && ((company && hostFor(world, podClass, company)) ?? hostFor(world, podClass));
      if (!pod || !host) continue;
      ledger.place(pod, podClass, host);
      pods.pop();
      placed++;
    }
  }
  for (const host of ledger.hosts.slice(known)) shrink(world, host);
  return placed;
}

function companyOf(
  own: PodClass,
  followers: readonly PodClass[],
  sizes: ReadonlyMap<PodClass, number>,
  left: number,
): Company {
  const need = own.size.slice();
  for (const follower of followers) {
    const each = Math.ceil((sizes.get(follower) ?? 0) / (sizes.get(own) ?? 1));
    addTo(need, follower.size, follower === own ? left - 1 : each);
  }
  return { need, followers };
}

/** A host that accepts the pod now. It may launch one, or make a planned one larger. */
export function hostFor(world: World, podClass: PodClass, company?: Company): Host | undefined {
  const { ledger } = world;
  const need = company?.need ?? podClass.size;
  const suits = ({ face }: Pick<Host, "face">) =>
    company?.followers.every(({ filter }) => filter.accepts(face)) ?? true;
  const roomy = ledger.hosts.find((host) => fits(need, host.free) && suits(host) && ledger.accepts(podClass, host));
  if (roomy) return roomy;
  const fresh = freshOffers(world, podClass, need).filter(({ profile }) => suits(profile));
  for (const offer of fresh) {
    const mark = ledger.mark();
    const host = ledger.launch(offer);
    if (ledger.accepts(podClass, host)) return host;
    ledger.rollBack(mark);
  }
  return company ? undefined : grownFor(world, podClass);
}

function freshOffers({ shop }: World, podClass: PodClass, need: Vector): Offer[] {
  // Only a DaemonSet can meet an affinity on a new node, and it is not counted until the node is there.
  const mayHold = (face: Host["face"], daemons: readonly PodClass[]) =>
    !brokenRule(podClass, { face }) || daemons.some(({ counted }) => counted.length > 0);
  return shop
    .profilesFor(podClass)
    .flatMap((profile) => (mayHold(profile.face, profile.daemons) ? (shop.cheapest(profile, need) ?? []) : []))
    .sort((a, b) => b.profile.pool.spec.weight - a.profile.pool.spec.weight || a.price - b.price);
}

function grownFor({ ledger, shop }: World, podClass: PodClass): Host | undefined {
  const growths: { host: Host; offer: Offer }[] = [];
  const pools = new Set<Host["pool"]>(shop.profilesFor(podClass).map(({ pool }) => pool));
  for (const host of ledger.hosts.toReversed()) {
    if (!ledger.mayRetype(host) || !pools.has(host.pool) || !ledger.acceptsGivenRoom(podClass, host)) continue;
    const offer = shop.cheapestFor(host, podClass);
    if (offer && growths.push({ host, offer }) === mostGrowthsTried) break;
  }
  const best = leastBy(growths, ({ host, offer }) => offer.price - host.price);
  if (best) ledger.retype(best.host, best.offer);
  return best?.host;
}

/** The queues that have an affinity within a node, and those that they follow. */
export function sharingHosts(queues: readonly Queue[]): Queue[] {
  const followed = followersOf(queues, true);
  return queues.filter(({ podClass }) => followed.has(podClass) || followsOnHost(podClass));
}

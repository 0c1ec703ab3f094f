import { at, distinct, groupedBy, remembered } from "../collections.ts";
import type { Face } from "../constraints/faces.ts";
import { brokenRule, type Host } from "../constraints/ledger.ts";
import type { PodClass } from "../constraints/pod-classes.ts";
import { holds, type Position, type Scope, talliesOf } from "../constraints/topology.ts";
import type { Profile } from "../offers/profiles.ts";
import { fits } from "../vector.ts";
import type { World } from "../world.ts";
import { followersOf, followsOnHost, type Queue } from "./queues.ts";

/** Pods of one class that need new nodes in one set of domains, such as one zone. */
export interface Order {
  readonly podClass: PodClass;
  readonly profiles: readonly Profile[];
  /** Any new node there. */
  readonly position: Position;
  readonly weight: number;
  /** Of the cheapest node that holds one of the pods. */
  readonly price: number;
  count: number;
}

export interface Pick {
  readonly queue: Queue;
  readonly target: Host | Order;
  readonly count: number;
}

/** Where one class can go, by the domains that it cares about. */
interface Options {
  readonly queue: Queue;
  readonly scopes: readonly Scope[];
  /** In each list the hosts share their domains, and the next to try is the last. */
  readonly hosts: Host[][];
  orders?: Order[];
  left: number;
}

/** Says whether new nodes for that many pods of an order could still pay. */
export type Affords = (order: Order, count: number) => boolean;

/**
 * Chooses for each waiting pod a node with room or else the domains of a new one, in an order that the scheduler would
 * accept. It leaves the ledger as it was. Returns nothing when the new nodes cannot be afforded.
 */
export function draft(world: World, queues: readonly Queue[], affords: Affords): Pick[] | undefined {
  const mark = world.ledger.mark();
  const drafter = new Drafter(world, queues, affords);
  const affordable = drafter.run();
  world.ledger.rollBack(mark);
  return affordable ? drafter.picks : undefined;
}

/** A pod that spreads only count can go anywhere, so long as it goes after the pods that have those spreads. */
function scopesOf({ rules, counted }: PodClass): Scope[] {
  const tallies = [...rules.flatMap(talliesOf), ...counted].filter(({ scope }) => !scope.perHost);
  const own = rules.flatMap(talliesOf).some(({ scope }) => !scope.perHost);
  return own || tallies.some(({ forSpread }) => !forSpread) ? distinct(tallies.map(({ scope }) => scope)) : [];
}

function domainsOf(scopes: readonly Scope[], face: Face): string {
  return scopes.length === 1 ? `${scopes[0]?.labelOn(face)}` : scopes.map((scope) => scope.labelOn(face)).join();
}

class Drafter {
  readonly picks: Pick[] = [];
  readonly #world: World;
  readonly #queues: readonly Queue[];
  readonly #affords: Affords;
  readonly #followers: Map<PodClass, PodClass[]>;
  readonly #hosts: readonly Host[];
  readonly #sites = new Map<readonly Profile[], Map<string, Profile[][]>>();
  #affordable = true;

  constructor(world: World, queues: readonly Queue[], affords: Affords) {
    this.#world = world;
    this.#queues = queues;
    this.#affords = affords;
    this.#followers = followersOf(queues, false);
    this.#hosts = world.ledger.hosts.filter(({ open, receives }) => open && receives).reverse();
  }

  run(): boolean {
    const all = this.#queues
      .filter(({ podClass, pods }) => pods.length > 0 && !followsOnHost(podClass))
      .map((queue) => ({ queue, scopes: scopesOf(queue.podClass) }));
    let stuck: Options[] = [];
    for (const { queue, scopes } of all.filter(({ scopes }) => scopes.length > 0)) {
      const options = this.#optionsOf(queue, scopes);
      this.#pickAll(options);
      if (!this.#affordable) return false;
      if (options.left > 0) stuck.push(options);
    }
    // One class can open the way for another: its target, or its partner in a spread.
    for (let before = -1; before < this.picks.length; stuck = stuck.filter(({ left }) => left > 0)) {
      before = this.picks.length;
      for (const options of stuck) this.#pickAll(options);
    }
    for (const { queue } of all.filter(({ scopes }) => scopes.length === 0)) {
      if (this.#affordable) this.#pickAll(this.#optionsOf(queue, []));
    }
    return this.#affordable;
  }

  #optionsOf(queue: Queue, scopes: readonly Scope[]): Options {
    const { size, filter } = queue.podClass;
    const roomy = this.#hosts.filter((host) => fits(size, host.free) && filter.accepts(host.face));
    const liked = this.#likedByFollowers(queue.podClass, roomy, ({ face }) => face);
    const hosts = scopes.length === 0 ? [roomy] : [...groupedBy(liked, ({ face }) => domainsOf(scopes, face)).values()];
    return { queue, scopes, hosts, left: queue.pods.length };
  }

  #likedByFollowers<T>(podClass: PodClass, places: T[], faceOf: (place: T) => Face): T[] {
    const followers = this.#followers.get(podClass);
    const isPlain = !followers || podClass.rules.length > 0;
    return isPlain ? places : places.filter((it) => followers.every(({ filter }) => filter.accepts(faceOf(it))));
  }

  #pickAll(options: Options): void {
    const { ledger } = this.#world;
    const { queue, scopes } = options;
    const { podClass, pods } = queue;
    while (options.left > 0 && this.#affordable) {
      const host = this.#hostFor(options);
      if (host) {
        ledger.place(at(pods, --options.left), podClass, host);
        this.picks.push({ queue, target: host, count: 1 });
        continue;
      }
      options.orders ??= this.#ordersOf(podClass, scopes);
      const order = bestOrder(podClass, options.orders);
      if (!order) return;
      const count = scopes.length === 0 ? options.left : 1;
      if (scopes.length > 0) ledger.pencilIn(podClass.counted, order.position, 1);
      order.count += count;
      options.left -= count;
      this.picks.push({ queue, target: order, count });
      this.#affordable = this.#affords(order, count);
    }
  }

  #hostFor({ queue: { podClass }, hosts }: Options): Host | undefined {
    const wide = podClass.rules.filter((rule) => talliesOf(rule).every(({ scope }) => !scope.perHost));
    let best: Host | undefined;
    for (const list of hosts) {
      const [sample] = list;
      if (!sample || !wide.every((rule) => holds(rule, sample))) continue;
      // What a host refuses for its own sake, it goes on refusing.
      while (list.length > 0 && !this.#world.ledger.accepts(podClass, at(list, list.length - 1))) list.pop();
      const host = list.at(-1);
      if (host && (!best || crowding(podClass, host) < crowding(podClass, best))) best = host;
    }
    return best;
  }

  #ordersOf(podClass: PodClass, scopes: readonly Scope[]): Order[] {
    const { shop } = this.#world;
    const profiles = shop.profilesFor(podClass);
    const sites = remembered(
      remembered(this.#sites, profiles, () => new Map()),
      scopes.map(({ id }) => id).join(),
      () => [...groupedBy(profiles, ({ face, pool }) => `${pool.spec.weight} ${domainsOf(scopes, face)}`).values()],
    );
    const orders: Order[] = [];
    for (const site of sites) {
      let order: Order | undefined;
      for (const profile of site) {
        const price = shop.cheapest(profile, podClass.size)?.price ?? Infinity;
        if (price >= (order?.price ?? Infinity) || repelledByDaemon(podClass, profile)) continue;
        const { face, pool } = profile;
        order = { podClass, profiles: site, position: { face }, weight: pool.spec.weight, price, count: 0 };
      }
      if (order) orders.push(order);
    }
    const liked = this.#likedByFollowers(podClass, orders, ({ position }) => position.face);
    return liked.length > 0 ? liked : orders;
  }
}

function repelledByDaemon({ rules }: PodClass, { daemons }: Profile): boolean {
  return rules.some((rule) => rule.kind === "antiAffinity" && daemons.some((it) => it.counted.includes(rule.tally)));
}

/** How many pods its spreads already count there. */
function crowding({ rules }: PodClass, position: Position): number {
  let count = 0;
  for (const rule of rules) if (rule.kind === "spread") count += rule.tally.at(position);
  return count;
}

function bestOrder(podClass: PodClass, orders: readonly Order[]): Order | undefined {
  let best: Order | undefined;
  for (const order of orders) {
    const lead = best
      ? order.weight - best.weight ||
        best.price - order.price ||
        crowding(podClass, best.position) - crowding(podClass, order.position)
      : 1;
    if (lead > 0 && !brokenRule(podClass, order.position)) best = order;
  }
  return best;
}

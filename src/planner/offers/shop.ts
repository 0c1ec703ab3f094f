import type { InstanceType } from "../../catalog/instance-type.ts";
import { distinct, leastBy, remembered } from "../collections.ts";
import { clashingPort, type Host, type Ledger } from "../constraints/ledger.ts";
import type { PodClass } from "../constraints/pod-classes.ts";
import { talliesOf } from "../constraints/topology.ts";
import { addTo, fits, type Vector } from "../vector.ts";
import { unmetVariety, type Variety } from "./min-values.ts";
import type { Offer, Pool, Profile } from "./profiles.ts";

/** Says what can be launched for a pod, and what a planned node could be bought as instead. */
export class Shop {
  readonly #pools: readonly Pool[];
  readonly #ledger: Ledger;
  readonly #suiting = new Map<string, Profile[]>();
  readonly #varied = new Map<PodClass, Profile[]>();
  readonly #alike = new Map<string, Profile[]>();

  constructor(pools: readonly Pool[], ledger: Ledger) {
    this.#pools = pools;
    this.#ledger = ledger;
  }

  /** The profiles that the pod's own rules allow, whatever their size. Equal answers are mostly one array. */
  profilesFor(podClass: PodClass): readonly Profile[] {
    if (this.#pools.every(({ varieties }) => varieties.length === 0)) return this.#allowedFor(podClass);
    return remembered(this.#varied, podClass, () => {
      const narrow = this.#pools.filter((pool) => this.unmetVariety(podClass, pool));
      const allowed = this.#allowedFor(podClass);
      return narrow.length === 0 ? allowed : allowed.filter(({ pool }) => !narrow.includes(pool));
    });
  }

  unmetVariety(podClass: PodClass, pool: Pool): Variety | undefined {
    const profiles = this.#allowedFor(podClass).filter((profile) => profile.pool === pool);
    return unmetVariety(pool.varieties, typesHolding(profiles, podClass.size));
  }

  /** Within the pool's limits. */
  cheapest(profile: Profile, need: Vector, instead?: Host): Offer | undefined {
    const offer = profile.offers.find((it) => fits(need, it.room) && this.#ledger.mayLaunch(it, instead));
    return offer && this.#ledger.admitsNode(profile.face) ? offer : undefined;
  }

  /** The cheapest way to buy a planned node so that it holds its pods, and one more of the `joining` class. */
  cheapestFor(host: Host, joining?: PodClass): Offer | undefined {
    const need = addTo(host.room.slice(), host.free, -1);
    if (joining) addTo(need, joining.size);
    const offers = this.profilesLike(host, joining).flatMap((profile) => this.cheapest(profile, need, host) ?? []);
    return leastBy(offers, ({ price }) => price);
  }

  /** The profiles of a planned node's pool in which every rule of its pods would hold just as it does now. */
  profilesLike({ offer, pods }: Host, joining?: PodClass): readonly Profile[] {
    if (!offer) return [];
    const own = offer.profile;
    const classes = distinct([...pods.map(({ podClass }) => podClass), ...(joining ? [joining] : [])]);
    const filters = distinct(classes.map(({ filter }) => filter));
    const tallies = [...classes, ...own.daemons].flatMap(({ counted, rules }) => [
      ...counted,
      ...rules.flatMap(talliesOf),
    ]);
    const scopes = distinct(tallies.map(({ scope }) => scope));
    const ported = classes.filter(({ shape }) => shape.hostPorts.length > 0);
    const key = [[own], filters, scopes, ported].map((list) => list.map(({ id }) => id).sort()).join(" ");
    const counting = ({ daemons }: Profile) =>
      daemons
        .filter(({ counted }) => counted.length > 0)
        .map(({ id }) => id)
        .join();
    return remembered(this.#alike, key, () =>
      own.pool.profiles.filter(
        (other) =>
          filters.every((filter) => filter.accepts(other.face)) &&
          scopes.every((scope) => scope.labelOn(other.face) === scope.labelOn(own.face)) &&
          ported.every((podClass) => !clashingPort(podClass, other.daemons)) &&
          counting(other) === counting(own),
      ),
    );
  }

  #allowedFor(podClass: PodClass): Profile[] {
    const { filter, shape } = podClass;
    return remembered(this.#suiting, `${filter.id} ${shape.hostPorts.length > 0 ? podClass.id : ""}`, () =>
      this.#pools
        .flatMap(({ profiles }) => profiles)
        .filter(({ face, daemons }) => filter.accepts(face) && !clashingPort(podClass, daemons)),
    );
  }
}

function* typesHolding(profiles: readonly Profile[], size: Vector): Generator<InstanceType> {
  for (const { stock, overhead } of profiles) {
    const need = addTo(size.slice(), overhead);
    for (const { type, allocatable } of stock) if (fits(need, allocatable)) yield type;
  }
}

import { at, distinct, groupedBy, leastBy, remembered, sumOf } from "./collections.ts";
import type { Host, Pod } from "./constraints/ledger.ts";
import type { PodClass } from "./constraints/pod-classes.ts";
import type { Tally } from "./constraints/topology.ts";
import { frontierOf, type Profile } from "./offers/profiles.ts";
import { type Demand, pricesOf, type Supply } from "./packing/prices.ts";
import { marketsOf } from "./placing/to-problem.ts";
import { addTo, fits, type Vector } from "./vector.ts";
import type { World } from "./world.ts";

export interface Valuation {
  /** The least that the pods add to the cost of the nodes that stay anyway. */
  readonly bound: number;
  /** The least that one pod of the class adds to that. */
  readonly worthOf: (podClass: PodClass) => number;
}

/** A node that exists. One that stays anyway offers its spare room for nothing. */
export interface Standing {
  readonly host: Host;
  readonly price: number;
  readonly room: Vector;
}

const [rounds, steps] = [200, 1e6];

/** Relaxes every rule but sizes, node filters and the widest anti-affinity between nodes, and lets pods be divided. */
export function valuationOf(world: World, pods: readonly Pod[], standing: readonly Standing[]): Valuation {
  const counts = [...groupedBy(pods, ({ wish }) => wish.shapeIndex)]
    .sort(([a], [b]) => a - b)
    .map(([shapeIndex, own]) => ({ podClass: world.classes.required(shapeIndex), count: own.length }));
  const apart = widestAntiAffinity(counts);
  const withSeat = (vector: Vector, seats: number) => Float64Array.of(...vector.map((it) => Math.max(0, it)), seats);
  const filters = distinct(counts.map(({ podClass }) => podClass.filter));

  const profiles = world.pools.flatMap((pool) => pool.profiles.map(withoutMinValues));
  const lists = new Map(filters.map((filter) => [filter, profiles.filter(({ face }) => filter.accepts(face))]));
  const { offers, reaches } = marketsOf([...lists.values()], () => true);
  const openTo = new Map<Host["face"], string>();
  const fleets = [
    ...groupedBy(standing, ({ host: { face }, price, room }) => {
      const open = remembered(openTo, face, () => filters.map((filter) => Number(filter.accepts(face))).join(""));
      return price > 0 ? `${open} ${price} ${room}` : open;
    }).values(),
  ];
  const unitPrices = [...offers.map(({ offer }) => offer.price), ...fleets.map((fleet) => at(fleet, 0).price)];
  const supplies: Supply[] = [
    ...offers.map(({ offer }) => ({ price: offer.price, room: withSeat(offer.room, 1), finite: false })),
    ...fleets.map((fleet) => ({
      price: sumOf(fleet, ({ price }) => price),
      room: fleet.map(({ room }) => withSeat(room, 1)).reduce((sum, room) => addTo(sum, room)),
      finite: true,
    })),
  ];
  const sources = new Map(
    filters.map((filter) => {
      const reach = reaches.get(lists.get(filter) ?? []);
      const open = [
        ...offers.map(({ market }) => reach?.[market]),
        ...fleets.map((fleet) => filter.accepts(at(fleet, 0).host.face)),
      ];
      return [filter, [...open.keys()].filter((index) => open[index])];
    }),
  );

  const sizeOf = (podClass: PodClass) =>
    withSeat(podClass.size, Number(keepsApartBy(podClass).some((it) => it === apart)));
  const alike = [...groupedBy(counts, ({ podClass }) => `${podClass.filter.id} ${sizeOf(podClass)}`).values()];
  const demands = alike.map((members): Demand => {
    const { podClass } = at(members, 0);
    const count = sumOf(members, (member) => member.count);
    return { size: sizeOf(podClass), count, sources: sources.get(podClass.filter) ?? [] };
  });
  const { values, bound } = pricesOf(demands, supplies, rounds, steps);
  const byShape = new Map(
    alike.flatMap((members, index) =>
      members.map(({ podClass }) => [podClass.shapeIndex, values[index] ?? 0] as const),
    ),
  );
  return {
    bound: demands.reduce((most, demand) => Math.max(most, priceAlone(demand, supplies, unitPrices)), bound),
    worthOf: ({ shapeIndex }) => byShape.get(shapeIndex) ?? 0,
  };
}

/** However small a pod is, it needs a whole node. */
function priceAlone({ size, sources }: Demand, supplies: readonly Supply[], unitPrices: readonly number[]): number {
  const prices = sources.filter((index) => fits(size, at(supplies, index).room)).map((index) => at(unitPrices, index));
  return leastBy(prices, (price) => price) ?? 0;
}

function keepsApartBy({ rules, counted }: PodClass): Tally[] {
  return rules
    .flatMap((rule) => (rule.kind === "antiAffinity" ? [rule.tally] : []))
    .filter((tally) => tally.kind === "matching" && tally.scope.perHost && counted.includes(tally));
}

function widestAntiAffinity(counts: readonly { podClass: PodClass; count: number }[]): Tally | undefined {
  const members = counts.flatMap(({ podClass, count }) =>
    distinct(keepsApartBy(podClass)).map((tally) => ({ tally, count })),
  );
  return leastBy(
    groupedBy(members, ({ tally }) => tally),
    ([, own]) => -sumOf(own, ({ count }) => count),
  )?.[0];
}

/** The room that packing holds back for minValues is on the safe side, so a bound must not count on it. */
function withoutMinValues(profile: Profile): Profile {
  if (profile.pool.varieties.length === 0) return profile;
  const offers = frontierOf(
    profile.stock,
    (it) => it.allocatable,
    (it) => it.usage,
  ).map((stock) => ({
    profile,
    stock,
    price: stock.price,
    room: addTo(stock.allocatable.slice(), profile.overhead, -1),
  }));
  return { ...profile, offers };
}

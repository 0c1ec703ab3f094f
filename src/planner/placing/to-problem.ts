import { distinct, groupedBy, remembered } from "../collections.ts";
import type { PodClass } from "../constraints/pod-classes.ts";
import type { Tally } from "../constraints/topology.ts";
import { cheaperFirst, frontierOf, type Offer, type Profile } from "../offers/profiles.ts";
import type { Bin, Problem } from "../packing/problem.ts";
import type { Order } from "./draft.ts";

export interface Markets {
  /** For each list of profiles, which markets it has. */
  readonly reaches: ReadonlyMap<readonly Profile[], readonly boolean[]>;
  /** Cheapest first. */
  readonly offers: readonly { readonly offer: Offer; readonly market: number }[];
}

/** Profiles that are in just the same lists form a market, in which only the offers that no other beats matter. */
export function marketsOf(lists: readonly (readonly Profile[])[], isOpen: (offer: Offer) => boolean): Markets {
  const unique = distinct(lists);
  const listing = new Map<Profile, number[]>();
  for (const [index, list] of unique.entries())
    for (const profile of list) remembered(listing, profile, () => []).push(index);
  const markets = [
    ...groupedBy(
      listing,
      ([{ pool }, indexes]) => `${indexes} ${pool.limitNames.length > 0 ? pool.spec.name : ""}`,
    ).values(),
  ];
  const offers = markets.flatMap((members, market) => {
    const all = members
      .flatMap(([profile]) => profile.offers.filter(isOpen))
      .sort((a, b) => cheaperFirst(a.stock, b.stock));
    return frontierOf(
      all,
      ({ room }) => room,
      ({ stock }) => stock.usage,
    ).map((offer) => ({ offer, market }));
  });
  const shared = new Map<string, boolean[]>();
  const reaches = unique.map((list, index) => {
    const reach = markets.map(([first]) => first?.[1].includes(index) ?? false);
    return [list, remembered(shared, reach.map(Number).join(""), () => reach)] as const;
  });
  return { reaches: new Map(reaches), offers: offers.sort((a, b) => a.offer.price - b.offer.price) };
}

/** The orders as a packing problem, whose items are in the same order. */
export function problemOf(orders: readonly Order[], isOpen: (offer: Offer) => boolean) {
  const markets = marketsOf(
    orders.map(({ profiles }) => profiles),
    isOpen,
  );
  const pools = distinct(markets.offers.map(({ offer }) => offer.profile.pool));
  const limits = Float64Array.from(pools.flatMap(({ headroom }) => [...headroom]));
  const offers = new Map<Bin, Offer>();
  for (const { offer, market } of markets.offers) {
    const usage = pools.flatMap((pool) => [
      ...(pool === offer.profile.pool ? offer.stock.usage : pool.headroom.map(() => 0)),
    ]);
    offers.set({ price: offer.price, room: offer.room, market, usage: Float64Array.from(usage) }, offer);
  }

  const caps: number[] = [];
  const groupsAbout = new Map<Tally | string, Map<number, number>>();
  const cappings = orders.map(({ podClass }) =>
    capsOf(podClass).map(({ subject, cap }) =>
      remembered(
        remembered(groupsAbout, subject, () => new Map()),
        cap,
        () => caps.push(cap) - 1,
      ),
    ),
  );
  const items = orders.map(({ podClass, count, profiles }, index) => ({
    size: podClass.size,
    count,
    reach: markets.reaches.get(profiles) ?? [],
    groups: [...podClass.counted, ...portsOf(podClass)].flatMap((subject) => [
      ...(groupsAbout.get(subject)?.values() ?? []),
    ]),
    capping: distinct(cappings[index] ?? []),
  }));
  const problem: Problem = { items, bins: [...offers.keys()], caps, limits };
  return { problem, offers };
}

function portsOf({ shape }: PodClass): string[] {
  return distinct(shape.hostPorts.map(({ protocol, port }) => `${protocol} ${port}`));
}

/** The rules within one node, in a form that holds in whatever order its pods arrive. */
function capsOf(podClass: PodClass): { subject: Tally | string; cap: number }[] {
  const fromRules = podClass.rules.flatMap((rule) => {
    if (rule.kind === "affinity" || !rule.tally.scope.perHost || rule.tally.kind !== "matching") return [];
    const cap = rule.kind === "spread" ? rule.maxSkew : Number(podClass.counted.includes(rule.tally));
    return [{ subject: rule.tally, cap }];
  });
  return [...fromRules, ...portsOf(podClass).map((subject) => ({ subject, cap: 1 }))];
}

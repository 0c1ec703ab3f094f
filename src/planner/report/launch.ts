import type { InstanceType } from "../../catalog/instance-type.ts";
import { nodeLabels } from "../../kinds/node-labels.ts";
import type { Labels } from "../../kube/selector.ts";
import { at, distinct, groupedBy, remembered } from "../collections.ts";
import type { Host } from "../constraints/ledger.ts";
import { unmetVariety, type Variety } from "../offers/min-values.ts";
import { cheaperFirst, type Offer, type Pool, type Profile, type Stock } from "../offers/profiles.ts";
import { labelOf, type Requirement } from "../requirements.ts";
import type { Launch } from "../result.ts";
import { addTo, fits, type Vector } from "../vector.ts";
import type { World } from "../world.ts";

const mostTypes = 60;

/** Types, zones and capacity types, such that every offering among them is as good as the planned one. */
interface Choice {
  readonly zones: readonly string[];
  readonly capacityTypes: readonly string[];
  /** Cheapest first, each with the most that DaemonSets take of it. */
  readonly types: readonly { readonly stock: Stock; readonly room: Vector }[];
}

/** Describes planned hosts for the NodeClaims that will ask for them. */
export class Launches {
  readonly warnings = new Set<string>();
  readonly #world: World;
  readonly #choices = new Map<readonly Profile[], Map<Offer, Choice>>();
  readonly #labels = new Map<Profile, Map<Stock, Labels>>();
  readonly #boxes = new Map<string, Choice>();
  readonly #offered = new Map<Pool, Stock[]>();
  readonly #twins = new Map<Offer, { stock: Stock[]; used: number }>();
  readonly #byType = new Map<Profile["stock"], Map<InstanceType, Stock[]>>();
  readonly #perPool: Map<Pool | undefined, Host[]>;

  constructor(world: World, hosts: readonly Host[]) {
    this.#world = world;
    this.#perPool = groupedBy(hosts, ({ pool }) => pool);
  }

  describe(name: string, host: Host, offer: Offer): Launch {
    const { dimensions, shop } = this.#world;
    const { pool, customLabels, overhead } = offer.profile;
    const stock = this.#inTurn(offer);
    const { type, offering, price } = stock;
    const need = addTo(host.room.slice(), host.free, -1);
    const like = shop.profilesLike(host);
    const choices = remembered(this.#choices, like, () => new Map());
    const choice: Choice = remembered(choices, offer, () => this.#choiceAmong(like, offer));
    const types = this.#typesFor(offer, choice, need);
    const labellings = remembered(this.#labels, offer.profile, () => new Map());
    const narrowed: Requirement[] = [
      { key: nodeLabels.instanceType, operator: "In", values: types.map(({ name }) => name) },
      { key: nodeLabels.zone, operator: "In", values: choice.zones },
      { key: nodeLabels.capacityType, operator: "In", values: choice.capacityTypes },
      ...Object.entries(customLabels).map(([key, value]): Requirement => ({ key, operator: "In", values: [value] })),
    ];
    return {
      name,
      nodePool: pool.spec.name,
      instanceType: type.name,
      zone: offering.zone,
      capacityType: offering.capacityType,
      hourlyPrice: price,
      pods: host.pods.map((pod) => pod.name),
      requests: dimensions.resources(addTo(need, overhead)),
      allocatable: type.allocatable,
      labels: remembered(labellings, stock, () => this.#labelsOf(offer.profile, stock)),
      requirements: [
        ...pool.spec.requirements.filter(({ key }) => !narrowed.some((it) => it.key === key)),
        ...narrowed,
      ],
      fallbackTypes: types.slice(1).map(({ name }) => name),
    };
  }

  /** Where no rule tells zones apart, nodes take them in turn, so that one zone's loss does not take them all. */
  #inTurn(offer: Offer): Stock {
    const twins = remembered(this.#twins, offer, () => {
      const { type, price, offering } = offer.stock;
      const isTwin = (it: Stock) =>
        it.type === type && it.price === price && it.offering.capacityType === offering.capacityType;
      return { stock: offer.profile.stock.filter(isTwin), used: this.#twins.size };
    });
    return at(twins.stock, twins.used++ % twins.stock.length);
  }

  #labelsOf({ pool, customLabels }: Profile, { type, offering }: Stock): Labels {
    const labels: Labels = {
      ...pool.spec.labels,
      ...customLabels,
      ...type.labels,
      ...offering.labels,
      [nodeLabels.zone]: offering.zone,
      [nodeLabels.capacityType]: offering.capacityType,
    };
    const aliases = Object.entries(this.#world.snapshot.aliases).filter(([, key]) => labels[key] !== undefined);
    return { ...Object.fromEntries(aliases.map(([alias, key]) => [alias, labels[key] ?? ""])), ...labels };
  }

  #choiceAmong(like: readonly Profile[], { profile, stock }: Offer): Choice {
    const same = like.filter(({ customLabels }) => customLabels === profile.customLabels);
    const ownKind = stock.offering.capacityType;
    const ownWays = same.flatMap((other) => this.#waysToBuy(other, stock.type)).map(({ offering }) => offering);
    const zonesWith = (kind: string) => ownWays.filter((it) => it.capacityType === kind).map((it) => it.zone);
    const zones = distinct(zonesWith(ownKind)).sort();
    const onDemandToo = ownKind === "spot" && zones.every((zone) => zonesWith("on-demand").includes(zone));
    const capacityTypes = onDemandToo ? ["on-demand", "spot"] : [ownKind];
    return remembered(this.#boxes, `${same.map(({ id }) => id)} ${zones} ${capacityTypes}`, () => {
      const good = new Map(same.flatMap(({ stock, overhead }) => stock.map((it) => [it, overhead] as const)));
      const inBox = this.#stockOf(profile.pool).filter(
        ({ offering }) => zones.includes(offering.zone) && capacityTypes.includes(offering.capacityType),
      );
      const types = [...groupedBy(inBox, ({ type }) => type).values()]
        .filter((ways) => ways.every((way) => good.has(way)))
        .map((ways) => ({ stock: at(ways, 0), room: leastRoom(ways, good) }));
      return { zones, capacityTypes, types };
    });
  }

  #waysToBuy({ stock }: Profile, type: InstanceType): Stock[] {
    return remembered(this.#byType, stock, () => groupedBy(stock, (it) => it.type)).get(type) ?? [];
  }

  #stockOf(pool: Pool): Stock[] {
    return remembered(this.#offered, pool, () =>
      distinct(pool.profiles.map(({ stock }) => stock))
        .flat()
        .sort(cheaperFirst),
    );
  }

  /** The planned type, and then the others by price. */
  #typesFor({ stock, profile: { pool } }: Offer, choice: Choice, need: Vector): InstanceType[] {
    const holding = (share: number) => {
      const most = addTo(
        stock.usage.slice(),
        pool.headroom.map((left) => Math.max(0, left)),
        share,
      );
      const types = [stock.type];
      for (const other of choice.types) {
        if (types.length === mostTypes && pool.varieties.length === 0) break;
        if (other.stock.type !== stock.type && fits(need, other.room) && fits(other.stock.usage, most))
          types.push(other.stock.type);
      }
      return types;
    };
    // Each launch may use its share of what the limits leave, so that they hold even if every launch falls back.
    const types = holding(1 / (this.#perPool.get(pool)?.length ?? 1));
    const unmet = unmetVariety(pool.varieties, types);
    if (unmet) {
      const object = `NodePool/${pool.spec.name}`;
      this.warnings.add(
        `${object}: its limits or its pods leave some launches fewer than ${unmet.minValues} values of ${unmet.key}`,
      );
    }
    return types.length > mostTypes ? mostVaried(types, pool.varieties) : types;
  }
}

function leastRoom(ways: readonly Stock[], overheads: ReadonlyMap<Stock, Vector>): Vector {
  const taken = distinct(ways.map((way) => overheads.get(way)));
  return at(ways, 0).allocatable.map((amount, index) => amount - Math.max(...taken.map((it) => it?.[index] ?? 0)));
}

/** Cuts the list short, keeping first the cheapest types that meet each minValues. */
function mostVaried(types: readonly InstanceType[], varieties: readonly Variety[]): InstanceType[] {
  const needed = varieties.flatMap(({ key, minValues }) => {
    const labelled = types.filter(({ labels }) => labelOf(labels, key) !== undefined);
    return [...groupedBy(labelled, ({ labels }) => labelOf(labels, key)).values()]
      .slice(0, minValues)
      .map((own) => at(own, 0));
  });
  const kept = new Set(distinct([at(types, 0), ...needed, ...types]).slice(0, mostTypes));
  return types.filter((type) => kept.has(type));
}

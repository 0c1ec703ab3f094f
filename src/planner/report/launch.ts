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
  readonly #choices = new Map<readonly Profile[], Map<string, Choice>>();
  readonly #offered = new Map<Pool, Stock[]>();
  readonly #twins = new Map<Offer, { stock: Stock[]; used: number }>();
  readonly #byType = new Map<Profile["stock"], Map<InstanceType, Stock[]>>();
  readonly #perPool: Map<Pool | undefined, Host[]>;

  constructor(world: World, hosts: readonly Host[]) {
    this.#world = world;
    this.#perPool = groupedBy(hosts, ({ pool }) => pool);
  }

  describe(name: string, host: Host, offer: Offer): Launch {
    const { dimensions, snapshot } = this.#world;
    const { pool, customLabels, overhead } = offer.profile;
    const { type, offering, price } = this.#inTurn(offer);
    const need = addTo(host.room.slice(), host.free, -1);
    const choice = this.#choiceFor(host, offer);
    const types = this.#typesFor(offer, choice, need);
    const labels: Labels = {
      ...pool.spec.labels,
      ...customLabels,
      ...type.labels,
      ...offering.labels,
      [nodeLabels.zone]: offering.zone,
      [nodeLabels.capacityType]: offering.capacityType,
    };
    const aliases = Object.entries(snapshot.aliases).flatMap(([alias, key]) =>
      labels[key] ? [[alias, labels[key]]] : [],
    );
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
      labels: aliases.length > 0 ? { ...Object.fromEntries(aliases), ...labels } : labels,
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

  #choiceFor(host: Host, { profile, stock }: Offer): Choice {
    const { customLabels, pool } = profile;
    const like = this.#world.shop.profilesLike(host);
    const ownKind = stock.offering.capacityType;
    const own = JSON.stringify(customLabels);
    const same = () => like.filter((other) => JSON.stringify(other.customLabels) === own);
    const zones = distinct(
      like
        .flatMap((other) => this.#waysToBuy(other, stock.type))
        .filter((it) => it.offering.capacityType === ownKind)
        .map((it) => it.offering.zone),
    ).sort();
    return remembered(
      remembered(this.#choices, like, () => new Map()),
      `${own} ${ownKind} ${zones} ${stock.type.name}`,
      () => {
        const good = new Map(same().flatMap(({ stock, overhead }) => stock.map((it) => [it, overhead] as const)));
        const inZones = this.#stockOf(pool).filter(({ offering }) => zones.includes(offering.zone));
        const onDemandToo =
          ownKind === "spot" &&
          isAllGood(
            inZones.filter(({ type }) => type === stock.type),
            good,
          );
        const kinds = onDemandToo ? ["spot", "on-demand"] : [ownKind];
        const inBox = inZones.filter(({ offering }) => kinds.includes(offering.capacityType));
        const types = [...groupedBy(inBox, ({ type }) => type).values()]
          .filter((ways) => isAllGood(ways, good))
          .map((ways) => ({ stock: at(ways, 0), room: leastRoom(ways, good) }));
        return { zones, capacityTypes: distinct(inBox.map(({ offering }) => offering.capacityType)).sort(), types };
      },
    );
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

function isAllGood(ways: readonly Stock[], good: ReadonlyMap<Stock, Vector>): boolean {
  return ways.every((way) => good.has(way));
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

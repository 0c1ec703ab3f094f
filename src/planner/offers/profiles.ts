import type { InstanceType, Offering, Resources } from "../../catalog/instance-type.ts";
import { expectedRoomBytes, localStorage } from "../../kinds/local-storage.ts";
import { nodeLabels } from "../../kinds/node-labels.ts";
import type { Labels } from "../../kube/selector.ts";
import { compareText, groupedBy, remembered } from "../collections.ts";
import type { Face, Faces } from "../constraints/faces.ts";
import type { PodClass } from "../constraints/pod-classes.ts";
import { allows, labelOf, type Requirement } from "../requirements.ts";
import { attachmentPrefix, type NodeTerms, nodeNameKey, type SnapshotPool } from "../snapshot.ts";
import { addTo, type Dimensions, fits, type Vector } from "../vector.ts";
import { customLabellings, isWellKnown } from "./custom-labels.ts";
import { roomWithVariety, unmetVariety, type Variety, varietiesOf } from "./min-values.ts";

/** One way to buy one type. */
export interface Stock {
  readonly type: InstanceType;
  readonly offering: Offering;
  readonly price: number;
  readonly allocatable: Vector;
  /** How much of it may be filled. Less than `allocatable` only under minValues. */
  readonly usable: Vector;
  /** What it takes of each of the pool's limits. */
  readonly usage: Vector;
}

export interface Pool {
  readonly spec: SnapshotPool;
  readonly limitNames: readonly string[];
  /** What is left of each limit. */
  readonly headroom: Vector;
  readonly varieties: readonly Variety[];
  /** The keys that its requirements make up, as against those that choose among types. */
  readonly customKeys: readonly string[];
  readonly profiles: Profile[];
  /** Set when all of its types together fall short of a minValues. */
  readonly unmet: Variety | undefined;
}

/** The nodes of a pool that no pod's rules can tell apart. They differ only in size and price. */
export interface Profile {
  readonly id: number;
  readonly pool: Pool;
  readonly face: Face;
  readonly customLabels: Labels;
  readonly daemons: readonly PodClass[];
  readonly overhead: Vector;
  /** Cheapest first. */
  readonly stock: readonly Stock[];
  /** Cheapest first, without those that another beats in every way. */
  readonly offers: Offer[];
}

export interface Offer {
  readonly profile: Profile;
  readonly stock: Stock;
  readonly price: number;
  /** What is left for pods beside the DaemonSets. */
  readonly room: Vector;
}

export interface ProfileContext {
  readonly dimensions: Dimensions;
  readonly faces: Faces;
  readonly daemons: readonly PodClass[];
  readonly terms: NodeTerms;
  readonly topologyKeys: readonly string[];
  readonly nextId: () => number;
}

/** A node's name is not known before its launch, so it equals none that a pod can ask for. */
const everyNewNode: Labels = {
  [nodeLabels.hostname]: "(new)",
  [nodeNameKey]: "(new)",
  [nodeLabels.registered]: "true",
  [nodeLabels.initialized]: "true",
};

export function offeredLabel({ type, offering }: Pick<Stock, "type" | "offering">, key: string): string | undefined {
  if (key === nodeLabels.zone) return offering.zone;
  if (key === nodeLabels.capacityType) return offering.capacityType;
  return (offering.labels && labelOf(offering.labels, key)) ?? labelOf(type.labels, key);
}

export function usageOf(limitNames: readonly string[], capacity: Resources): Vector {
  return Float64Array.from(limitNames, (name) => (name === "nodes" ? 1 : (capacity[name] ?? 0)));
}

/** Drops each entry that one before it beats: as much room or more, for no more of any limit. */
export function frontierOf<T>(cheapestFirst: readonly T[], roomOf: (it: T) => Vector, usageOf: (it: T) => Vector): T[] {
  const kept: T[] = [];
  for (const entry of cheapestFirst) {
    const beats = (other: T) => fits(roomOf(entry), roomOf(other)) && fits(usageOf(other), usageOf(entry));
    if (kept.findLast(beats) === undefined) kept.push(entry);
  }
  return kept;
}

export function poolOf(spec: SnapshotPool, context: ProfileContext): Pool {
  const { faces, daemons, dimensions } = context;
  const isCustom = ({ key }: Requirement) =>
    !isWellKnown(key) &&
    labelOf(spec.labels, key) === undefined &&
    !spec.types.some((type) => type.offerings.some((offering) => offeredLabel({ type, offering }, key) !== undefined));
  const custom = spec.requirements.filter(isCustom);
  const limitNames = Object.keys(spec.limits).sort();
  const varieties = varietiesOf(spec.requirements, spec.types);
  const stock = spec.fixed
    ? []
    : stockOf(
        spec,
        spec.requirements.filter((it) => !custom.includes(it)),
        limitNames,
        varieties,
        dimensions,
      );
  const pool: Pool = {
    spec,
    limitNames,
    headroom: Float64Array.from(limitNames, (name) => spec.limits[name] ?? 0),
    varieties,
    customKeys: custom.map(({ key }) => key),
    profiles: [],
    unmet:
      stock.length > 0
        ? unmetVariety(
            varieties,
            stock.map(({ type }) => type),
          )
        : undefined,
  };
  const alike = groupedBy(pool.unmet ? [] : stock, (it) => {
    const taints = it.offering.taints ? JSON.stringify(it.offering.taints) : "";
    return faces.keys.reduce((text, key) => `${text} ${offeredLabel(it, key)}`, taints);
  });
  const labellings = customLabellings(custom, context.terms, context.topologyKeys);
  for (const [, members] of [...alike].sort(([a], [b]) => compareText(a, b))) {
    const [first] = members;
    if (!first) continue;
    const frontier = frontierOf(
      members,
      (it) => it.usable,
      (it) => it.usage,
    );
    for (const customLabels of labellings) {
      const others = { ...everyNewNode, ...spec.labels, ...customLabels };
      const taints = [...spec.taints, ...(first.offering.taints ?? [])];
      const face = faces.of((key) => offeredLabel(first, key) ?? labelOf(others, key), taints);
      const own = daemons.filter(({ filter }) => filter.accepts(face));
      const overhead = own.reduce((sum, { size }) => addTo(sum, size), dimensions.need({}));
      const profile: Profile = {
        id: context.nextId(),
        pool,
        face,
        customLabels,
        daemons: own,
        overhead,
        stock: members,
        offers: [],
      };
      for (const stock of frontier.filter(({ usable }) => fits(overhead, usable))) {
        profile.offers.push({ profile, stock, price: stock.price, room: addTo(stock.usable.slice(), overhead, -1) });
      }
      pool.profiles.push(profile);
    }
  }
  return pool;
}

function stockOf(
  { types, labels }: SnapshotPool,
  requirements: readonly Requirement[],
  limitNames: readonly string[],
  varieties: readonly Variety[],
  dimensions: Dimensions,
): Stock[] {
  const fixed = Object.entries(labels);
  const isAllowed = (way: Pick<Stock, "type" | "offering">) =>
    requirements.every((it) => allows(it, offeredLabel(way, it.key) ?? labelOf(labels, it.key))) &&
    fixed.every(([key, value]) => (offeredLabel(way, key) ?? value) === value);
  const ways = types.flatMap((type) => type.offerings.map((offering) => ({ type, offering })).filter(isAllowed));
  const rooms = new Map<InstanceType, Vector>();
  for (const { type } of ways) {
    remembered(rooms, type, () => {
      const attachments = Object.entries(type.attachLimits).map(([driver, most]) => [attachmentPrefix + driver, most]);
      const disk = { [localStorage]: expectedRoomBytes(type.capacity) };
      return dimensions.room({ ...type.allocatable, ...disk, ...Object.fromEntries(attachments) });
    });
  }
  const stock: Stock[] = [];
  for (const [type, own] of groupedBy(ways, ({ type }) => type)) {
    const allocatable = rooms.get(type) ?? dimensions.room({});
    const usable = varieties.length > 0 ? roomWithVariety(allocatable, rooms, varieties) : allocatable;
    const usage = usageOf(limitNames, type.capacity);
    for (const { offering } of own)
      stock.push({ type, offering, price: offering.hourlyPrice, allocatable, usable, usage });
  }
  return stock.sort(cheaperFirst);
}

/** Of two at one price the larger comes first, and on-demand before spot. */
export function cheaperFirst(a: Stock, b: Stock): number {
  return (
    a.price - b.price ||
    (b.usable[0] ?? 0) - (a.usable[0] ?? 0) ||
    (b.usable[1] ?? 0) - (a.usable[1] ?? 0) ||
    compareText(a.offering.capacityType, b.offering.capacityType) ||
    compareText(a.type.name, b.type.name) ||
    compareText(a.offering.zone, b.offering.zone)
  );
}

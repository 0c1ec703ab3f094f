import { at, distinct, groupedBy, remembered } from "./collections.ts";
import { Faces, termsOf, topologyKeysOf } from "./constraints/faces.ts";
import { type Host, Ledger, type Pod } from "./constraints/ledger.ts";
import { type PodClass, PodClasses } from "./constraints/pod-classes.ts";
import { type Pool, poolOf, usageOf } from "./offers/profiles.ts";
import { Shop } from "./offers/shop.ts";
import { labelOf } from "./requirements.ts";
import { nodeNameKey, type PodSet, type Snapshot, type SnapshotNode } from "./snapshot.ts";
import { addTo, Dimensions, fits } from "./vector.ts";

/** A snapshot made ready to plan on, with every bound pod in its place. */
export interface World {
  readonly snapshot: Snapshot;
  readonly dimensions: Dimensions;
  readonly classes: PodClasses;
  readonly pools: readonly Pool[];
  readonly shop: Shop;
  readonly ledger: Ledger;
  /** Every pod but the residents. */
  readonly pods: readonly Pod[];
  /** By name, the nodes that are not being deleted. */
  readonly existing: ReadonlyMap<string, Host>;
  readonly warnings: readonly string[];
}

export function worldOf(snapshot: Snapshot): World {
  const { shapes, nodes } = snapshot;
  const workloads = snapshot.pods.filter(({ resident }) => !resident);
  const placed = distinct(workloads.map(({ shape }) => shape)).sort((a, b) => a - b);
  const choosing = [...placed, ...snapshot.daemons.map(({ shape }) => shape)].map((index) => at(shapes, index));
  const [terms, topologyKeys] = [choosing.flatMap(termsOf), distinct(shapes.flatMap(topologyKeysOf))];
  const faces = new Faces([...terms.flat().map(({ key }) => key), ...topologyKeys]);
  const dimensions = new Dimensions(choosing.map(({ requests }) => requests));
  const wary = [...nodes, ...snapshot.pools].some(({ taints }) =>
    taints.some((it) => it.effect === "PreferNoSchedule"),
  );
  const classes = new PodClasses(shapes, placed, dimensions, wary);
  const daemons = snapshot.daemons.map(({ name, shape }) => ({ name, podClass: classes.resident(shape) }));

  let profiles = 0;
  const context = {
    dimensions,
    faces,
    terms,
    topologyKeys,
    daemons: daemons.map((it) => it.podClass),
    nextId: () => profiles++,
  };
  const pools = snapshot.pools.map((pool) => poolOf(pool, context));
  const ledger = new Ledger(classes.topology);
  offerDomains(classes, pools, placed);

  const residentsOn = groupedBy(
    snapshot.pods.filter(({ resident }) => resident),
    ({ node }) => node,
  );
  const workloadsOn = groupedBy(workloads, ({ node }) => node);
  const crowdedOut = new Map<string, string[]>();
  const existing = new Map<string, Host>();
  for (const node of nodes) {
    const pool = pools.find(({ spec }) => spec.name === node.nodePool);
    const usage = usageOf(pool?.limitNames ?? [], node.capacity);
    if (node.state === "deleting") {
      if (pool) addTo(pool.headroom, usage, -1);
      continue;
    }
    const face = faces.of((key) => (key === nodeNameKey ? node.name : labelOf(node.labels, key)), node.taints);
    const coming = daemons.filter(
      ({ name, podClass }) => !node.daemons.includes(name) && podClass.filter.accepts(face),
    );
    const present = (residentsOn.get(node.name) ?? []).map(({ shape }) => classes.resident(shape));
    const residents = [...present];
    const room = residents.reduce((left, { size }) => addTo(left, size, -1), dimensions.room(node.allocatable));
    const spare = room.slice();
    for (const { shape } of coming.length > 0 ? (workloadsOn.get(node.name) ?? []) : []) {
      addTo(spare, classes.resident(shape).size, -1);
    }
    for (const { name, podClass } of coming) {
      if (node.state === "starting" || fits(podClass.size, spare)) {
        residents.push(podClass);
        for (const left of [room, spare]) addTo(left, podClass.size, -1);
      } else remembered(crowdedOut, name, () => []).push(node.name);
    }
    const price = node.hourlyPrice ?? 0;
    existing.set(node.name, ledger.add({ node, pool, receives: receives(node), face, price, usage, room, residents }));
  }

  const wishes = new Map(placed.map((index) => [index, classes.preferring(index)]));
  const pods = workloads.flatMap((set) =>
    podsOf(set, wishes.get(set.shape) ?? classes.preferring(set.shape), existing),
  );
  for (const pod of pods) if (pod.origin) ledger.place(pod, pod.wish, pod.origin);
  const warnings = [...crowdedOut].map(([daemon, [first, ...others]]) => {
    const more = others.length > 0 ? ` and ${others.length} more` : "";
    return `DaemonSet/${daemon} has no room on Node/${first}${more}, and is planned without a pod there`;
  });
  return { snapshot, warnings, dimensions, classes, pools, shop: new Shop(pools, ledger), ledger, pods, existing };
}

function receives({ state }: SnapshotNode): boolean {
  return state === "ready" || state === "starting";
}

function podsOf(set: PodSet, wish: PodClass, existing: ReadonlyMap<string, Host>): Pod[] {
  const origin = set.node === undefined ? undefined : existing.get(set.node);
  return set.names.map((name) => ({ name, set, wish, origin, host: undefined, podClass: wish, sequence: 0 }));
}

/** A domain that only unusable nodes would bring never appears, so no spread has to wait for it. */
function offerDomains(classes: PodClasses, pools: readonly Pool[], placed: readonly number[]): void {
  const { spreadScopes } = classes.topology;
  if (spreadScopes.length === 0) return;
  const filters = distinct(placed.map((index) => classes.required(index).filter));
  for (const { face, offers } of pools.flatMap(({ profiles }) => profiles)) {
    if (offers.length === 0 || !filters.some((filter) => filter.accepts(face))) continue;
    for (const scope of spreadScopes) {
      const value = scope.labelOn(face);
      if (value !== undefined) scope.offered.add(value);
    }
  }
}

import type { Offer, Pool } from "../offers/profiles.ts";
import type { HostPort, PodSet, SnapshotNode } from "../snapshot.ts";
import { addTo, fits, type Vector } from "../vector.ts";
import { type Face, portsClash } from "./faces.ts";
import type { PodClass } from "./pod-classes.ts";
import { holds, type PodRule, type Position, type Tally, type Topology } from "./topology.ts";

export interface Pod {
  readonly name: string;
  readonly set: PodSet;
  /** With every preference in force. */
  readonly wish: PodClass;
  /** The open host that it is bound to in the cluster. */
  origin: Host | undefined;
  host: Host | undefined;
  /** With the preferences that its place meets. */
  podClass: PodClass;
  /** Orders the placements. */
  sequence: number;
}

/** A node of the cluster, or one to launch. */
export interface Host {
  readonly id: number;
  readonly node: SnapshotNode | undefined;
  readonly pool: Pool | undefined;
  /** Whether it can take more pods. */
  readonly receives: boolean;
  offer: Offer | undefined;
  face: Face;
  /** Zero when it is not known. */
  price: number;
  usage: Vector;
  /** What pods can have beside the residents. */
  room: Vector;
  free: Vector;
  residents: readonly PodClass[];
  readonly pods: Pod[];
  open: boolean;
}

/**
 * Which pod is where, and the one judge of whether the scheduler would accept another. Packing only proposes.
 * Every change can be taken back, so that a plan can try something and keep it only if it is cheaper.
 */
export class Ledger {
  /** Closed ones included. Pods try them in this order. */
  readonly hosts: Host[] = [];
  /** Of the open hosts. */
  hourlyCost = 0;
  readonly #topology: Topology;
  readonly #undo: (() => void)[] = [];
  #nextId = 0;
  #sequence = 0;
  #firmBelow = 0;

  constructor(topology: Topology) {
    this.#topology = topology;
  }

  mark(): number {
    return this.#undo.length;
  }

  rollBack(mark: number): void {
    while (this.#undo.length > mark) this.#undo.pop()?.();
  }

  /** Makes an outside change part of what can be taken back. */
  onRollBack(undo: () => void): void {
    this.#undo.push(undo);
  }

  #open(host: Host): Host {
    this.hosts.push(host);
    this.#count(host, 1);
    this.#charge(host, 1);
    this.#undo.push(() => {
      this.#count(host, -1);
      this.#charge(host, -1);
      this.hosts.splice(this.hosts.lastIndexOf(host), 1);
    });
    return host;
  }

  add(parts: Omit<Host, "id" | "free" | "pods" | "open" | "offer">, offer?: Offer): Host {
    const { node, pool, receives, face, price, usage, room, residents } = parts;
    const [id, free] = [this.#nextId++, room.slice()];
    return this.#open({
      id,
      node,
      pool,
      receives,
      offer,
      face,
      price,
      usage,
      room,
      free,
      residents,
      pods: [],
      open: false,
    });
  }

  launch(offer: Offer): Host {
    return this.add({ node: undefined, pool: offer.profile.pool, receives: true, ...partsOf(offer) }, offer);
  }

  /** `instead` is a host whose share of the limits the offer would take over. */
  mayLaunch(offer: Offer, instead?: Host): boolean {
    const { headroom } = offer.profile.pool;
    return fits(offer.stock.usage, instead ? addTo(headroom.slice(), instead.usage) : headroom);
  }

  admitsNode(face: Face): boolean {
    return this.#topology.spreadScopes.every((scope) => scope.admitsNode(face));
  }

  /** Its pods lose their place. It counts against its pool's limits until `release`, as it does while it drains. */
  close(host: Host): void {
    const pods = [...host.pods];
    this.#count(host, -1);
    for (const pod of pods) pod.host = undefined;
    this.#undo.push(() => {
      for (const pod of pods) pod.host = host;
      this.#count(host, 1);
    });
  }

  release(host: Host): void {
    this.#charge(host, -1);
    this.#undo.push(() => this.#charge(host, 1));
  }

  /** From now on the hosts planned so far are as fixed in type as those that exist. */
  firmUp(): void {
    this.#firmBelow = this.#nextId;
  }

  mayRetype({ id, offer }: Host): boolean {
    return offer !== undefined && id >= this.#firmBelow;
  }

  /** Buys a host that is yet to launch another way. The caller knows that its pods' rules hold there too. */
  retype(host: Host, offer: Offer): void {
    const before = host.offer;
    if (!before) throw new Error("only a node that is yet to launch can change its type");
    this.#become(host, offer);
    this.#undo.push(() => this.#become(host, before));
  }

  accepts(podClass: PodClass, host: Host): boolean {
    return fits(podClass.size, host.free) && this.acceptsGivenRoom(podClass, host);
  }

  acceptsGivenRoom(podClass: PodClass, host: Host): boolean {
    return (
      host.open &&
      host.receives &&
      podClass.filter.accepts(host.face) &&
      !brokenRule(podClass, host) &&
      !clashingPort(podClass, host.residents, host.pods)
    );
  }

  /** Checks nothing. */
  place(pod: Pod, podClass: PodClass, host: Host): void {
    const { podClass: classBefore, sequence } = pod;
    pod.host = host;
    pod.podClass = podClass;
    pod.sequence = this.#sequence++;
    host.pods.push(pod);
    addTo(host.free, podClass.size, -1);
    countPod(podClass, host, 1);
    this.#undo.push(() => {
      countPod(podClass, host, -1);
      addTo(host.free, podClass.size);
      host.pods.pop();
      pod.host = undefined;
      pod.podClass = classBefore;
      pod.sequence = sequence;
    });
  }

  /** Counts a pod that has no host: one whose node is not chosen yet, or one that outstays its node. */
  pencilIn(tallies: readonly Tally[], position: Position, change: 1 | -1): void {
    for (const tally of tallies) tally.count(position, change);
    this.#undo.push(() => {
      for (const tally of tallies) tally.count(position, -change);
    });
  }

  #become(host: Host, offer: Offer): void {
    this.#count(host, -1);
    this.#charge(host, -1);
    addTo(addTo(host.free, host.room, -1), offer.room);
    Object.assign(host, { offer, ...partsOf(offer) });
    this.#count(host, 1);
    this.#charge(host, 1);
  }

  #count(host: Host, change: 1 | -1): void {
    host.open = change > 0;
    this.hourlyCost += change * host.price;
    for (const scope of this.#topology.spreadScopes) scope.countNode(host, change);
    for (const resident of host.residents) countPod(resident, host, change);
    for (const { podClass } of host.pods) countPod(podClass, host, change);
  }

  #charge({ pool, usage }: Host, change: 1 | -1): void {
    if (pool) addTo(pool.headroom, usage, -change);
  }
}

function partsOf({ profile, price, stock, room }: Offer) {
  return { face: profile.face, price, usage: stock.usage, room, residents: profile.daemons };
}

function countPod({ counted }: PodClass, position: Position, change: number): void {
  for (const tally of counted) tally.count(position, change);
}

export function brokenRule({ rules }: PodClass, position: Position): PodRule | undefined {
  for (const rule of rules) if (!holds(rule, position)) return rule;
  return undefined;
}

export function clashingPort(
  { shape }: PodClass,
  residents: readonly PodClass[],
  pods: readonly Pod[] = [],
): HostPort | undefined {
  if (shape.hostPorts.length === 0) return undefined;
  const taken = [...residents, ...pods.map(({ podClass }) => podClass)].flatMap((other) => other.shape.hostPorts);
  return shape.hostPorts.find((port) => taken.some((other) => portsClash(port, other)));
}

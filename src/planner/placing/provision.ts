import { distinct, groupedBy } from "../collections.ts";
import { clashingPort, type Host, type Pod } from "../constraints/ledger.ts";
import type { PodClass } from "../constraints/pod-classes.ts";
import { holds } from "../constraints/topology.ts";
import { fits } from "../vector.ts";
import type { World } from "../world.ts";
import { settle } from "./settle.ts";

/** Packing gets more steps for more pods, within what keeps a plan quick. */
export function stepsFor(pods: number): number {
  return Math.min(20e6, 3e6 + 2500 * pods);
}

export interface Provisioned {
  readonly unplaced: readonly Pod[];
  /** Pods that went to their planned node on the word of the plan that launched it. */
  readonly trusted: ReadonlySet<Pod>;
}

/** Finds a place for each pod that has none. Nothing moves. */
export function provision(world: World): Provisioned {
  const { ledger } = world;
  const waiting = world.pods.filter(({ host, set }) => !host && !set.blocked);
  const trusted = returnToPlannedNodes(world, waiting);
  const pods = waiting.filter(({ host }) => !host);
  const mark = ledger.mark();
  let left = settle(world, pods, { steps: stepsFor(pods.length) });

  // Packing all priorities together is cheaper, unless room is so short that a pod loses its place to a lesser one.
  const crowdedOut = distinct(left.map(({ wish }) => wish)).filter((wish) => fitsSomewhere(world, wish));
  const highest = crowdedOut.reduce((most, { shape }) => Math.max(most, shape.priority), -Infinity);
  if (pods.some((pod) => pod.host && priorityOf(pod) < highest)) {
    ledger.rollBack(mark);
    const waves = [...groupedBy(pods, priorityOf)].sort(([a], [b]) => b - a);
    const stepsEach = stepsFor(pods.length) / pods.length;
    left = waves.flatMap(([, wave]) => settle(world, wave, { steps: stepsEach * wave.length }));
  }
  const unplaced = left.length > 0 ? settle(world, left, { steps: stepsFor(left.length), maySeal: true }) : [];
  return { unplaced, trusted };
}

/** Were no other pod in its way. */
function fitsSomewhere({ classes, shop, ledger }: World, { shapeIndex, size }: PodClass): boolean {
  const podClass = classes.required(shapeIndex);
  return (
    shop.profilesFor(podClass).some(({ offers }) => offers.some(({ room }) => fits(size, room))) ||
    ledger.hosts.some(({ room, face }) => fits(size, room) && podClass.filter.accepts(face))
  );
}

function priorityOf({ wish }: Pod): number {
  return wish.shape.priority;
}

/** Planning again while nodes start must launch nothing more, so each pod first goes back to the node meant for it. */
function returnToPlannedNodes({ ledger, classes, existing }: World, pods: readonly Pod[]): Set<Pod> {
  let planned = pods.flatMap((pod) => {
    const host = existing.get(pod.set.plannedNode ?? "");
    return host ? [{ pod, host, podClass: classes.required(pod.wish.shapeIndex) }] : [];
  });
  for (let before = Infinity; planned.length < before; planned = planned.filter(({ pod }) => !pod.host)) {
    before = planned.length;
    for (const { pod, host, podClass } of planned) {
      if (ledger.accepts(podClass, host)) ledger.place(pod, ledger.accepts(pod.wish, host) ? pod.wish : podClass, host);
    }
  }
  // Spreads depend on the order of arrival, which is lost. The scheduler has the last word on these.
  const trusted = new Set<Pod>();
  const acceptsButForSpreads = ({ rules, size, filter }: PodClass, host: Host) =>
    host.receives &&
    fits(size, host.free) &&
    filter.accepts(host.face) &&
    rules.every((it) => it.kind === "spread" || holds(it, host));
  for (const { pod, host, podClass } of planned) {
    if (host.node?.state !== "starting" || !acceptsButForSpreads(podClass, host)) continue;
    if (clashingPort(podClass, host.residents, host.pods)) continue;
    ledger.place(pod, podClass, host);
    trusted.add(pod);
  }
  return trusted;
}

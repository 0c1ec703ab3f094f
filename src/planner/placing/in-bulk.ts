import { at, distinct, remembered } from "../collections.ts";
import type { Host } from "../constraints/ledger.ts";
import { pack } from "../packing/pack.ts";
import type { World } from "../world.ts";
import type { Order, Pick } from "./draft.ts";
import { problemOf } from "./to-problem.ts";

/** Packs the drafted orders into new nodes, and places each pod where the ledger agrees. Returns how many it placed. */
export function placeInBulk(world: World, picks: readonly Pick[], steps: number): number {
  const { ledger } = world;
  const orders = distinct(picks.flatMap(({ target }) => ("profiles" in target ? [target] : [])));
  const seats = orders.length > 0 ? launchFor(world, orders, steps) : new Map<Order, Host[]>();
  const underfilled = new Set<Host>();
  let placed = 0;
  for (const { queue, target, count } of picks) {
    for (let left = count; left > 0; left--) {
      const host = "profiles" in target ? seats.get(target)?.pop() : target;
      if (!host) break;
      const pod = ledger.accepts(queue.podClass, host) ? queue.pods.pop() : undefined;
      if (pod) ledger.place(pod, queue.podClass, host);
      else if (host !== target) underfilled.add(host);
      placed += pod ? 1 : 0;
    }
  }
  for (const host of underfilled) shrink(world, host);
  return placed;
}

/** For each order, a host for each pod. */
function launchFor({ ledger }: World, orders: readonly Order[], steps: number): Map<Order, Host[]> {
  const { problem, offers } = problemOf(
    orders,
    (offer) => ledger.mayLaunch(offer) && ledger.admitsNode(offer.profile.face),
  );
  const seats = new Map<Order, Host[]>();
  for (const { bin, portions } of pack(problem, steps)) {
    const offer = offers.get(bin);
    if (!offer || !ledger.mayLaunch(offer)) continue;
    const host = ledger.launch(offer);
    for (const { index, count } of portions) {
      const own = remembered(seats, at(orders, index), () => []);
      for (let left = count; left > 0; left--) own.push(host);
    }
  }
  for (const own of seats.values()) own.reverse();
  return seats;
}

/** Makes a planned node as cheap as its pods allow, or drops it when it has none. */
export function shrink({ ledger, shop }: World, host: Host): void {
  if (host.pods.length === 0) {
    ledger.close(host);
    ledger.release(host);
    return;
  }
  const offer = shop.cheapestFor(host);
  if (offer && offer.price < host.price) ledger.retype(host, offer);
}

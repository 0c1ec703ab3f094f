import { type Standing, type Valuation, valuationOf } from "./bound.ts";
import { sumOf } from "./collections.ts";
import type { Host, Pod } from "./constraints/ledger.ts";
import type { PlanOptions } from "./options.ts";
import { provision } from "./placing/provision.ts";
import { placementsOf } from "./repacking/outcome.ts";
import { Permits } from "./repacking/permits.ts";
import { repack } from "./repacking/repack.ts";
import { reportOf } from "./report/report.ts";
import type { Plan } from "./result.ts";
import type { Snapshot } from "./snapshot.ts";
import type { Vector } from "./vector.ts";
import { type World, worldOf } from "./world.ts";

export type { PlanOptions } from "./options.ts";

/** The same snapshot always gives the same plan. */
export function plan(snapshot: Snapshot, options: PlanOptions): Plan {
  const world = worldOf(snapshot);
  const { ledger } = world;
  const permits = new Permits(world, options);
  const staying = new Set(
    ledger.hosts.filter((host) => options.mode === "provision" || permits.holdsOn(host).length > 0),
  );
  const standing = ledger.hosts.map((host): Standing => {
    return staying.has(host)
      ? { host, price: 0, room: host.free.slice() }
      : { host, price: host.price, room: roomInUse(host) };
  });

  const mark = ledger.mark();
  const { trusted } = provision(world);
  const placed = world.pods.filter(({ host }) => host);
  const stage = {
    launched: ledger.hosts.filter(({ open, node }) => open && !node),
    placed: placementsOf(
      placed.filter(({ origin }) => !origin),
      staying,
    ),
    removed: [],
  };
  const bound = boundOf(world, staying, standing);
  const prices = () => (standing.length === 0 ? bound : valuationOf(world, placed, []));
  const stages =
    options.mode === "repack" ? repack(world, permits, prices().worthOf, { mark, stage, trusted }) : [stage];
  const lowerBound = bound.bound + sumOf(staying, ({ price }) => price);
  return reportOf(world, { options, permits, stages, trusted, lowerBound });
}

/** A node may hold more than it has room for, as when its allocatable has shrunk. */
function roomInUse({ room, free }: Host): Vector {
  return room.map((amount, index) => amount - Math.min(0, free[index] ?? 0));
}

function boundOf(world: World, staying: ReadonlySet<Host>, standing: readonly Standing[]): Valuation {
  // A running pod may be on a node that would not take it now. It can stay there, so it must not raise the bound.
  const isMovable = ({ origin, wish }: Pod) =>
    !origin || (!staying.has(origin) && world.classes.required(wish.shapeIndex).filter.accepts(origin.face));
  const movable = world.pods.filter((pod) => pod.host && isMovable(pod));
  return valuationOf(
    world,
    movable,
    standing.filter(({ host }) => host.receives),
  );
}

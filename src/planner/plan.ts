import { type Standing, type Valuation, valuationOf } from "./bound.ts";
import { sumOf } from "./collections.ts";
import type { Host } from "./constraints/ledger.ts";
import type { PlanOptions } from "./options.ts";
import { provision } from "./placing/provision.ts";
import { placementsOf } from "./repacking/outcome.ts";
import { Permits } from "./repacking/permits.ts";
import { repack } from "./repacking/repack.ts";
import { reportOf } from "./report/report.ts";
import type { Plan } from "./result.ts";
import type { Snapshot } from "./snapshot.ts";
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
      : { host, price: host.price, room: host.room };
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

function boundOf(world: World, staying: ReadonlySet<Host>, standing: readonly Standing[]): Valuation {
  const movable = world.pods.filter(({ host, origin }) => host && !(origin && staying.has(origin)));
  return valuationOf(
    world,
    movable,
    standing.filter(({ host }) => host.receives),
  );
}

import { staying } from "../protocol/membership.ts";
import type { Observed } from "./observed.ts";

/**
 * How many instances the disruption budget keeps. One at a time may be evicted, since a primary hands over as it stops.
 * None may while the primary changes, or if commits would block without it, or if it is the only one.
 */
export function instancesToKeep({ cluster, record, settings, instances }: Observed): number {
  const count = Math.max(cluster.spec.instances, staying(record, instances).length);
  if (record.election || record.successor) return count;
  const { durability, acks } = settings.policy;
  return Math.max(count - 1, 1 + (durability === "required" ? acks : 0));
}

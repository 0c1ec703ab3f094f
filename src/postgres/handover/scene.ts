import type { Instance, Observed } from "../controller/observed.ts";
import { sameQuorum } from "../protocol/authority.ts";
import { staying } from "../protocol/membership.ts";
import type { InstanceId } from "../protocol/wire.ts";
import type { Request } from "./requests.ts";
import type { Site } from "./sites.ts";

/** A Cluster among its nodes: all that a move is decided on. */
export interface Scene extends Observed {
  readonly sites: ReadonlyMap<InstanceId, Site>;
  readonly requests: readonly Request[];
  /** The instances whose pods have waited in vain for a node, with the scheduler's reason. */
  readonly homeless: ReadonlyMap<InstanceId, string>;
  /** Why the API server would not admit one more instance. */
  readonly inadmissible?: string | undefined;
  readonly nowMs: number;
}

const nowhere: Site = { local: false, spot: false, cordoned: false, leaving: false };

export function siteIn({ sites }: Pick<Scene, "sites">, { id }: Instance): Site {
  return sites.get(id) ?? nowhere;
}

/** Whether its node keeps it from running. */
export function isDown(scene: Scene, instance: Instance): boolean {
  const isShutOut = requestFor(scene, instance)?.cause === "NoRoom";
  return (isShutOut || siteIn(scene, instance).downSinceMs !== undefined) && !instance.healthy;
}

export function requestFor({ requests }: Scene, { id }: Instance): Request | undefined {
  return requests.find(({ instance }) => instance.id === id);
}

export function isLeaving(scene: Scene, instance: Instance): boolean {
  const { node, leaving } = siteIn(scene, instance);
  // A node that has no room for one instance serves the others as well as ever.
  const concerns = (request: Request): boolean =>
    request.cause === "NoRoom" ? request.instance.id === instance.id : request.node === node;
  return leaving || scene.requests.some(concerns);
}

/** The newest instance, while there are more than the spec asks for. */
export function spareOf({ cluster, record, instances }: Observed): Instance | undefined {
  const stay = staying(record, instances);
  return stay.length > cluster.spec.instances ? stay.at(-1) : undefined;
}

/** The serving primary, and the standbys that are proven to be in step with it. */
export function inStep({ record, instances }: Observed): Instance[] {
  const stay = staying(record, instances).filter(({ healthy }) => healthy);
  if (record.election || !stay.some(({ id }) => id === record.primary)) return [];
  const proven = sameQuorum(record.quorum, record.enabled) ? record.quorum.voters : [];
  return stay.filter(({ id }) => id === record.primary || proven.includes(id));
}

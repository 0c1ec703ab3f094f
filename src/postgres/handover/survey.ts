import type { Cluster } from "../../kinds/cluster.ts";
import { clusterNames } from "../../kinds/cluster-names.ts";
import { NodeClaim } from "../../kinds/node-claim.ts";
import { ignoreNotFound } from "../../kube/client.ts";
import { messageOf } from "../../kube/errors.ts";
import { PersistentVolumeClaim, Pod } from "../../kube/generated/core.ts";
import { toUnits } from "../../kube/quantity.ts";
import { Handover, isApiError, type Stored } from "../../sdk/index.ts";
import type { ClusterContext } from "../controller/kinds.ts";
import { claimOf } from "../controller/objects.ts";
import { conditionOf, type Instance, type Observed } from "../controller/observed.ts";
import { mayBeFor, patienceMs, unschedulableMs } from "../controller/placement.ts";
import type { InstanceId } from "../protocol/wire.ts";
import { withAvoidance } from "./avoidance.ts";
import { type Move, nextMoves } from "./next-move.ts";
import { clusterOf, requestsOf, responderName, stands } from "./requests.ts";
import { type Scene, siteIn, spareOf } from "./scene.ts";
import { siteOf } from "./sites.ts";

/** Looks at a Cluster's nodes and at who wants it off them, and decides. It writes nothing. */
export async function survey(
  cluster: Stored<Cluster>,
  observed: Observed,
  context: ClusterContext,
  now: Date,
): Promise<{ scene: Scene; moves: Move[] }> {
  const sites = new Map(observed.instances.map((instance) => [instance.id, siteOf(instance, context)]));
  const handovers = context
    .list(Handover, { fields: { "spec.responder": responderName } })
    .filter(({ spec }) => clusterOf(spec.pod.name) === cluster.metadata.name);
  const leaving = new Set([
    ...handovers.filter(stands).map(({ spec }) => spec.nodeName),
    ...requestsOf(observed, sites, handovers, now).map(({ node }) => node),
    ...[...sites.values()].flatMap(({ node, leaving }) => (leaving && node ? [node] : [])),
  ]);
  const instances = observed.instances.map((instance) =>
    withAvoidance(cluster, instance, siteIn({ sites }, instance), [...leaving].sort()),
  );
  const scene: Scene = {
    ...observed,
    instances,
    sites,
    requests: requestsOf({ ...observed, instances }, sites, handovers, now),
    homeless: await homelessAmong(instances, context, now),
    nowMs: now.getTime(),
  };
  const moves = nextMoves(scene);
  const original = moves.find(({ needsSpare }) => needsSpare)?.request.instance;
  const inadmissible = original && (await objectionToSpare(scene, original, context));
  if (!inadmissible) return { scene, moves };
  return { scene: { ...scene, inadmissible }, moves: nextMoves({ ...scene, inadmissible }) };
}

async function homelessAmong(
  instances: readonly Instance[],
  { client }: ClusterContext,
  now: Date,
): Promise<Map<InstanceId, string>> {
  const waiting = instances.filter(({ pod }) => (unschedulableMs(pod, now) ?? 0) >= patienceMs);
  if (waiting.length === 0) return new Map();
  const nodeClaims = (await client.list(NodeClaim).catch(ignoreNotFound)) ?? [];
  const forsaken = waiting.filter(({ pod }) => pod && !nodeClaims.some((claim) => mayBeFor(claim, pod, now)));
  return new Map(
    forsaken.map(({ id, pod }) => [id, conditionOf(pod, "PodScheduled")?.message ?? "it is unschedulable"]),
  );
}

/** Asks the API server whether quotas and policies admit one more claim and pod while the original still runs. */
async function objectionToSpare(
  scene: Scene,
  original: Instance,
  context: ClusterContext,
): Promise<string | undefined> {
  const { cluster, record, instances } = scene;
  const spare = spareOf(scene);
  // A claim that is yet to be enrolled already counts against the quota.
  if (spare?.pod || instances.some(({ serial }) => serial > record.lastSerial)) return undefined;
  const serial = record.lastSerial + 1;
  const { metadata, spec } = original.wantedPod;
  const options = { dryRun: true, signal: context.signal };
  try {
    if (!spare)
      await context.client.create(
        PersistentVolumeClaim,
        claimOf(cluster, serial, toUnits(original.claim.spec?.resources?.requests?.storage ?? 0)),
        options,
      );
    const name = clusterNames(cluster.metadata.name).instance(serial);
    await context.client.create(Pod, { metadata: { ...metadata, name }, spec }, options);
    return undefined;
  } catch (error) {
    if (isApiError(error, 403)) return messageOf(error);
    // Any other trouble is reported when the real write meets it.
    return undefined;
  }
}

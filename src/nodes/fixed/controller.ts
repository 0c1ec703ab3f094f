import { NodeClaim } from "../../kinds/node-claim.ts";
import { nodeLabels } from "../../kinds/node-labels.ts";
import { mostPoolNodes, NodePool } from "../../kinds/node-pool.ts";
import { minNodesAnnotation, minNodesOf } from "../../kinds/pool-size.ts";
import { Node } from "../../kube/generated/core.ts";
import {
  type ConditionUpdate,
  type Context,
  type Controller,
  controller,
  only,
  type Stored,
  trueCondition,
} from "../../sdk/index.ts";
import { toResources } from "../amounts.ts";
import { nodeOf } from "../claims.ts";
import { isSurge } from "../disrupt/replacements.ts";
import { inParallel } from "../in-parallel.ts";
import type { Market } from "../market.ts";
import { isResident } from "../pods.ts";
import { createClaim, newClaim } from "../provision/new-claim.ts";
import { podsOn, standingKinds, standingsOf } from "../standing.ts";
import { fixedLaunches, imageProblemOf, launchKinds } from "./launch.ts";
import { type Candidate, surplusOf } from "./surplus.ts";

const reads = [Node, ...launchKinds, ...standingKinds] as const;
type SizeContext = Context<(typeof reads)[number], typeof NodeClaim>;

/** Holds a pool at its `replicas`, or at no fewer than its minimum. */
export function poolSize(market: Market): Controller {
  return controller(NodePool, {
    name: "pool-size",
    reads,
    writes: [only(NodeClaim, { verbs: ["create", "delete"] })],
    debounce: "200ms",
    async reconcile(pool, context) {
      const Sized = await resize(pool, market, context);
      if (Sized?.status === false) context.event(Sized.reason, Sized.message ?? "", { warning: true });
      // Sold-out offerings come back, and images appear, without a change to any object.
      const mayPass = Sized?.reason === "NoCapacity" || Sized?.reason === "NoNodeImage";
      return { conditions: { Sized }, again: mayPass ? "20s" : undefined };
    },
  });
}

async function resize(pool: Stored<NodePool>, market: Market, context: SizeContext): Promise<ConditionUpdate | null> {
  const wanted = minNodesOf(pool);
  const isFixed = pool.spec.replicas !== undefined;
  if (wanted === undefined) {
    const message = `the annotation ${minNodesAnnotation} must be a whole number from 0 to ${mostPoolNodes}`;
    return { status: false, reason: "InvalidMinimum", message };
  }
  if (!isFixed && wanted === 0) return null;
  const stray = isFixed && Object.keys(pool.spec.limits ?? {}).find((name) => name !== "nodes");
  if (stray) {
    const message = `spec.limits.${stray}: a pool with replicas takes no limit but nodes; remove it`;
    return { status: false, reason: "InvalidLimit", message };
  }
  const claims = context.list(NodeClaim, { labels: { [nodeLabels.nodePool]: pool.metadata.name } });
  const staying = claims.filter((claim) => !claim.metadata.deletionTimestamp && !isSurge(claim, claims));
  const lacking = wanted - staying.length;
  const obstacle =
    lacking > 0
      ? await grow(pool, lacking, { claims, staying }, market, context)
      : isFixed && lacking < 0 && (await shrink(staying, -lacking, context));
  return obstacle || { status: true, reason: "Sized" };
}

async function grow(
  pool: Stored<NodePool>,
  lacking: number,
  { claims, staying }: Record<"claims" | "staying", readonly NodeClaim[]>,
  market: Market,
  context: SizeContext,
): Promise<ConditionUpdate | undefined> {
  const { nodes: limit = Number.POSITIVE_INFINITY } = toResources([pool.spec.limits]);
  const count = Math.min(lacking, Math.max(0, limit - claims.length));
  const launches = await fixedLaunches(count, pool, staying, market, context);
  await inParallel(launches, async (launch) => {
    const { metadata } = await createClaim(newClaim(launch, pool), context);
    context.event("ScaledUp", `NodeClaim ${metadata.name} (${launch.instanceType}, ${launch.zone}) is starting`);
  });
  if (launches.length < count) {
    const problem = await imageProblemOf(pool, market, context);
    if (problem) return { status: false, reason: "NoNodeImage", message: problem };
    const message = "no instance type that meets the requirements and holds the DaemonSets can be had now";
    return { status: false, reason: "NoCapacity", message };
  }
  const message = `spec.limits.nodes is ${limit}, and nodes that are leaving count until they are gone`;
  return count < lacking ? { status: false, reason: "NodeLimit", message } : undefined;
}

async function shrink(
  staying: readonly Stored<NodeClaim>[],
  count: number,
  context: SizeContext,
): Promise<ConditionUpdate | undefined> {
  const occupied = staying.flatMap((claim) => {
    const node = nodeOf(claim, context);
    return node ? [{ claim, node, pods: podsOn(node, context) }] : [];
  });
  const [now, afterHandovers] = [standingsOf(occupied, context), standingsOf(occupied, context, { withOffers: true })];
  const byClaim = new Map(occupied.map((each) => [each.claim, each]));
  const volumeOn = (name = "") => afterHandovers.get(name)?.pins.find(({ rule }) => rule === "LocalVolume");
  const candidates = staying.map((claim): Candidate => {
    const { metadata, status } = claim;
    const { node, pods = [] } = byClaim.get(claim) ?? {};
    return {
      name: metadata.name,
      zone: metadata.labels?.[nodeLabels.zone],
      createdMs: Date.parse(metadata.creationTimestamp),
      ready: Boolean(trueCondition(claim, "Initialized") && trueCondition(node, "Ready")),
      leaving: Boolean(status?.move || trueCondition(claim, "Drifted")),
      pods: pods.filter((pod) => !isResident(pod)).length,
      slow: Boolean(now.get(node?.metadata.name ?? "")?.pins.length),
      pinned: volumeOn(node?.metadata.name) !== undefined,
    };
  });
  const surplus = new Set(surplusOf(candidates, count).map(({ name }) => name));
  await inParallel(
    staying.filter(({ metadata }) => surplus.has(metadata.name)),
    async (claim) => {
      await context.remove(NodeClaim, claim);
      context.event("ScaledDown", `NodeClaim ${claim.metadata.name} is being drained`);
    },
  );
  const [pin] = occupied.flatMap(({ node }) => volumeOn(node.metadata.name) ?? []);
  const message = `every node left holds a local volume that nobody offers to move: ${pin?.message}. Delete a claim to give its data up`;
  return surplus.size < count ? { status: false, reason: "LocalVolume", message } : undefined;
}

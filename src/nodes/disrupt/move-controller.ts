import { blockedEvictions } from "../../inventory/snapshot-evictions.ts";
import { NodeClaim } from "../../kinds/node-claim.ts";
import { disruptedTaint, nodeLabels } from "../../kinds/node-labels.ts";
import { type NodeMove, queuedTaint } from "../../kinds/node-move.ts";
import { NodePool } from "../../kinds/node-pool.ts";
import { Namespace, Node, type Pod, type Taint } from "../../kube/generated/core.ts";
import { PodDisruptionBudget } from "../../kube/generated/policy.ts";
import { keyOf } from "../../kube/kind.ts";
import { distinct, sumOf } from "../../planner/collections.ts";
import type { Cause } from "../../planner/result.ts";
import {
  type Context,
  type Controller,
  controller,
  type DeepReadonly,
  Handover,
  only,
  type Result,
  type Stored,
  trueCondition,
} from "../../sdk/index.ts";
import { nodeOf } from "../claims.ts";
import { inParallel } from "../in-parallel.ts";
import { livePodsOn, podsOn, standingKinds, standingsOf } from "../standing.ts";
import { ask, handoversFor, recordMove, unrecordedHandovers } from "./asking.ts";
import { cancelMove } from "./cancel.ts";
import { type Hold, hourlyPriceOf, isReady, workloadsOf } from "./fleet.ts";
import { askUntilGone } from "./forced.ts";
import { answersTo, offersHandover } from "./handovers.ts";
import { pinsInForce } from "./holds.ts";
import type { DisruptionMetrics } from "./metrics.ts";
import { type MoveFacts, nextMoveStep, type Replacement } from "./move-step.ts";
import { setMoveTaint, taintedSinceMs } from "./move-taints.ts";
import { readSettings } from "./settings.ts";

const reads = [NodePool, Namespace, PodDisruptionBudget, ...standingKinds] as const;
type MoveContext = Context<(typeof reads)[number], typeof NodeClaim | typeof Node | typeof Handover>;

interface Moving {
  readonly claim: Stored<NodeClaim>;
  readonly node: Stored<Node>;
  readonly pool: NodePool | undefined;
  readonly move: DeepReadonly<NodeMove>;
}

/** Carries out the move that a NodeClaim records, as far as the commit point, or undoes it. It is the Handover requester. */
export function moves(metrics: DisruptionMetrics): Controller {
  return controller(NodeClaim, {
    name: "moves",
    reads,
    writes: [
      only(NodeClaim, { verbs: ["status", "delete"] }),
      only(Node, { verbs: ["patch"] }),
      only(Handover, { verbs: ["create", "patch", "delete"] }),
    ],
    filter: ({ metadata, status }) => status?.move !== undefined || metadata.deletionTimestamp !== undefined,
    whileDeleting: true,
    concurrency: 16,
    debounce: "50ms",
    async reconcile(claim, context) {
      const [node, move] = [nodeOf(claim, context), claim.status?.move];
      if (claim.metadata.deletionTimestamp) {
        await setMoveTaint(node, undefined, context, [queuedTaint]);
        return { again: await askUntilGone(claim, context) };
      }
      if (!move) return {};
      if (move.phase === "Cancelling") return undo(claim, node, context);
      // The lifecycle deletes a claim whose Node is gone.
      if (!node) return {};
      const pool = context.get(NodePool, claim.metadata.labels?.[nodeLabels.nodePool] ?? "");
      return advance({ claim, node, pool, move }, metrics, context);
    },
  });
}

async function advance(
  moving: Moving,
  metrics: DisruptionMetrics,
  context: MoveContext,
): Promise<Result<typeof NodeClaim>> {
  const { claim, node, move } = moving;
  const unrecorded = move.phase === "HandingOver" ? unrecordedHandovers(claim, context) : [];
  if (unrecorded.length > 0) {
    await recordMove(claim, { ...move, handovers: [...(move.handovers ?? []), ...unrecorded] }, context);
    return { again: 100 };
  }
  let pods = podsOn(node, context);
  let step = nextMoveStep(factsOf(moving, pods, context), Date.now());
  if (step.kind === "commit") {
    pods = await livePodsOn(node, context);
    step = nextMoveStep(factsOf(moving, pods, context), Date.now());
  }
  let hold: Hold | undefined;
  switch (step.kind) {
    case "wait":
      return {
        conditions: { Disrupting: { status: true, reason: move.reason, message: step.message } },
        again: step.forMs,
      };
    case "taint":
      await setMoveTaint(node, taintFor(move), context);
      break;
    case "ask": {
      const message = await ask(claim, move, unaskedOf(pods, move), context);
      hold = message === undefined ? undefined : { reason: "HandoverFailed", message };
      break;
    }
    case "cancel":
      hold = step.hold;
      break;
    case "commit":
      await context.remove(NodeClaim, claim, { resourceVersion: claim.metadata.resourceVersion });
      context.event("DisruptionTerminating", `Node ${node.metadata.name} is being drained and removed: ${move.reason}`);
      metrics.committed(claim, savingOf(moving, context));
      return { conditions: { Disrupting: { status: true, reason: move.reason, message: "it is being drained" } } };
  }
  if (hold)
    await cancelMove(
      { ...moving, claim: context.get(NodeClaim, claim.metadata.name) ?? claim },
      hold,
      metrics,
      context,
    );
  return { again: 100 };
}

/** This node's share of what its group saves, in USD an hour. */
function savingOf({ claim, move }: Moving, { get }: MoveContext): number {
  const price = hourlyPriceOf(claim);
  if (move.reason !== "Empty" && move.reason !== "Underutilized") return 0;
  const bought = (move.replacements ?? []).flatMap((name) => get(NodeClaim, name) ?? []);
  return move.hourlyPriceBefore ? price * (1 - sumOf(bought, hourlyPriceOf) / move.hourlyPriceBefore) : price;
}

/** The record goes last, and with it the claim on the budget. The disruption loop then releases the replacements. */
async function undo(
  claim: Stored<NodeClaim>,
  node: Stored<Node> | undefined,
  context: MoveContext,
): Promise<Result<typeof NodeClaim>> {
  await inParallel(handoversFor(claim, context), (handover) => context.remove(Handover, handover));
  await setMoveTaint(node, undefined, context);
  await recordMove(claim, null, context);
  const { reason = "Cancelled", message } = claim.status?.setback ?? {};
  return { conditions: { Disrupting: { status: false, reason, message } } };
}

function taintFor({ phase }: Pick<NodeMove, "phase">): Taint {
  return phase === "Queued" ? queuedTaint : disruptedTaint;
}

function unaskedOf<P extends Pod>(pods: readonly P[], { handovers = [] }: Moving["move"]): P[] {
  return pods.filter((pod) => offersHandover(pod) && !handovers.some(({ podUid }) => podUid === pod.metadata.uid));
}

function factsOf(moving: Moving, pods: readonly Pod[], context: MoveContext): MoveFacts {
  const { claim, node, pool, move } = moving;
  return {
    move,
    settings: readSettings(pool, context),
    isDrifted: trueCondition(claim, "Drifted") !== undefined,
    taintedAtMs: taintedSinceMs(node, taintFor(move)),
    replacements: (move.replacements ?? []).map((name) => replacementNamed(name, context)),
    pods: workloadsOf(pods).map(({ metadata }) => keyOf(metadata)),
    unasked: unaskedOf(pods, move).length,
    answers: answersTo(claim, context),
    pins: pinsInForce(pinsOn(moving, pods, context), claim, move.reason),
  };
}

function replacementNamed(name: string, context: MoveContext): Replacement {
  const claim = context.get(NodeClaim, name);
  if (!claim || claim.metadata.deletionTimestamp) return { name, state: "gone", sinceMs: 0 };
  const ready = claim.status?.conditions?.find(({ type }) => type === "Ready");
  const since = trueCondition(claim, "Initialized") ? ready?.lastTransitionTime : claim.metadata.creationTimestamp;
  const state = isReady({ claim, node: nodeOf(claim, context) }) ? "ready" : "starting";
  // Its Node is not Ready, and its own condition has yet to say so.
  const isNews = state === "starting" && ready?.status === "True";
  return { name, state, message: ready?.message, sinceMs: isNews ? Date.now() : Date.parse(since ?? "") };
}

/** A pod that is handed over needs neither a controller nor a budget's leave. Its volume counts until it is gone. */
function pinsOn({ claim, node, move }: Moving, pods: readonly Pod[], context: MoveContext): Cause[] {
  const isHanded = (pod: Pod): boolean =>
    offersHandover(pod) || (move.handovers ?? []).some(({ podUid }) => podUid === pod.metadata.uid);
  const handed = new Set(pods.filter(isHanded).map(({ metadata }) => `Pod/${keyOf(metadata)}`));
  const pins = standingsOf([{ claim, node, pods }], context).get(node.metadata.name)?.pins ?? [];
  const evicted = workloadsOf(pods).filter((pod) => !isHanded(pod));
  // A budget with no status yet would be judged by this node's pods alone.
  const budgets = distinct(evicted.map(({ metadata }) => metadata.namespace))
    .flatMap((namespace) => context.list(PodDisruptionBudget, { namespace }))
    .filter(({ status }) => status?.expectedPods);
  return [
    ...pins.filter(({ rule, object }) => rule !== "Volume" && !(rule === "BarePod" && handed.has(object))),
    ...blockedEvictions(budgets, evicted).values(),
  ];
}

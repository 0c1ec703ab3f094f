import { NodeClaim, plannedPodsOf } from "../../kinds/node-claim.ts";
import { nodeLabels } from "../../kinds/node-labels.ts";
import { NodePool } from "../../kinds/node-pool.ts";
import { Node } from "../../kube/generated/core.ts";
import { hasEnded } from "../../kube/pod.ts";
import { type Context, controller, only, type Stored, trueCondition } from "../../sdk/index.ts";
import { msSince, nodeOf, setTaintedToGo, taintedAtMs } from "../claims.ts";
import { inParallel } from "../in-parallel.ts";
import { isResident } from "../pods.ts";
import { livePodsOn, type Occupied, podsOn, standingKinds, standingsOf } from "../standing.ts";
import { type EmptyStep, emptySteps, type PoolNode } from "./empty-nodes.ts";

type EmptyContext = Context<(typeof standingKinds)[number], typeof NodeClaim | typeof Node>;

interface Member extends PoolNode {
  readonly claim: Stored<NodeClaim>;
  readonly node: Stored<Node>;
}

/** Removes a pool's empty nodes, within its budgets. */
export const emptiness = controller(NodePool, {
  name: "emptiness",
  reads: standingKinds,
  writes: [only(NodeClaim, { verbs: ["status", "delete"] }), only(Node, { verbs: ["patch"] })],
  debounce: "500ms",
  async reconcile(pool, context) {
    const nowMs = Date.now();
    const steps = emptySteps(pool.spec.disruption, observe(pool, nowMs, context), nowMs);
    await inParallel(steps, (step) => perform(step, context));
    const waits = steps.flatMap((step) => (step.kind === "wait" ? step.forMs : []));
    return waits.length > 0 ? { again: Math.min(...waits) } : {};
  },
});

function observe(pool: NodePool, nowMs: number, context: EmptyContext): Member[] {
  const members = context
    .list(NodeClaim, { labels: { [nodeLabels.nodePool]: pool.metadata.name } })
    .flatMap((claim) => {
      const node = nodeOf(claim, context);
      return node ? { claim, node, pods: podsOn(node, context) } : [];
    });
  const removable = removableOf(members, context);
  return members.map(({ claim, node }) => {
    const taintedMs = taintedAtMs(node);
    return {
      claim,
      node,
      open: trueCondition(claim, "Initialized") !== undefined && !plannedPodsOf(claim),
      deleting: claim.metadata.deletionTimestamp !== undefined,
      ready: trueCondition(node, "Ready") !== undefined,
      removable: removable.has(node.metadata.name),
      removableForMs: msSince(claim, "Consolidatable", nowMs),
      taintedForMs: taintedMs === undefined ? undefined : nowMs - taintedMs,
    };
  });
}

function removableOf(nodes: readonly Occupied[], context: EmptyContext): Set<string> {
  // Asking the planner about every busy node would cost as much as a whole snapshot.
  const idle = nodes.filter(({ pods }) => pods.every((pod) => isResident(pod) || hasEnded(pod)));
  const standings = standingsOf(idle, context);
  return new Set([...standings].flatMap(([name, { empty, pins }]) => (empty && pins.length === 0 ? name : [])));
}

async function perform(step: EmptyStep<Member>, context: EmptyContext): Promise<void> {
  const { claim, node } = step.node;
  switch (step.kind) {
    case "mark":
    case "unmark":
      return record(claim, step.kind === "mark", context);
    case "taint":
    case "untaint":
      return setTaintedToGo(node, step.kind === "taint", context);
    case "wait":
      if (step.budget)
        context.event("BudgetExhausted", "the node is empty, but its pool's budgets allow no removal now", {
          on: claim,
        });
      return;
    case "remove": {
      const pods = await livePodsOn(node, context);
      if (removableOf([{ claim, node, pods }], context).size === 0) return;
      context.event("Empty", `Node ${node.metadata.name} holds no pod and no volume, and is being removed`, {
        on: claim,
      });
      return context.remove(NodeClaim, claim, { resourceVersion: claim.metadata.resourceVersion });
    }
  }
}

/** The condition's time says since when the node has been empty, also to the next leader. */
async function record(claim: Stored<NodeClaim>, empty: boolean, { patch }: EmptyContext): Promise<void> {
  const others = claim.status?.conditions?.filter(({ type }) => type !== "Consolidatable") ?? [];
  const lastTransitionTime = new Date().toISOString();
  const marked = {
    type: "Consolidatable",
    status: "True",
    reason: "Empty",
    message: "it holds no pod and no volume",
    lastTransitionTime,
  } as const;
  await patch(
    NodeClaim,
    claim,
    { status: { conditions: empty ? [...others, marked] : others } },
    { subresource: "status" },
  );
}

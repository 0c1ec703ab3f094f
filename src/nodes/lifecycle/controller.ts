import { claimAnnotations, NodeClaim, plannedPodsOf } from "../../kinds/node-claim.ts";
import {
  nodeLabels,
  reservedAnnotation,
  steeringAnnotation,
  terminationFinalizer,
  unregisteredTaint,
} from "../../kinds/node-labels.ts";
import { NodePool } from "../../kinds/node-pool.ts";
import { messageOf } from "../../kube/errors.ts";
import { Node } from "../../kube/generated/core.ts";
import { SoldOut } from "../../providers/provider.ts";
import { type Context, type Controller, controller, only, type Result, type Stored } from "../../sdk/index.ts";
import { toQuantities } from "../amounts.ts";
import { nodeOf } from "../claims.ts";
import { drain } from "../drain/drain.ts";
import { type Market, marketKinds } from "../market.ts";
import { standingKinds } from "../standing.ts";
import { nextLifeStep } from "./next-step.ts";
import { poolLabelsOf, purchasesFor } from "./purchases.ts";

const reads = [NodePool, ...marketKinds, ...standingKinds] as const;
type LifeContext = Context<(typeof reads)[number], typeof NodeClaim | typeof Node>;
type Report = Result<typeof NodeClaim>;

const met = (reason: string) => ({ status: true, reason });

/** Takes each NodeClaim through launch, registration and initialisation, and at the end drains and terminates it. */
export function lifecycle(market: Market): Controller {
  return controller(NodeClaim, {
    reads,
    writes: [only(NodeClaim, { verbs: ["patch", "delete"] }), only(Node, { verbs: ["patch", "delete"] })],
    rules: [{ apiGroups: [""], resources: ["pods/eviction"], verbs: ["create"] }],
    concurrency: 16,
    finalizer: terminationFinalizer,
    async reconcile(claim, context) {
      const node = nodeOf(claim, context);
      const step = nextLifeStep(claim, node, Date.now());
      if (step.kind === "launch") return launch(claim, market, context);
      if (step.kind === "give-up") return giveUp(claim, step.reason, step.message, context);
      if (step.kind === "await-node" || !node) {
        const waiting = {
          status: false,
          reason: "NodeNotFound",
          message: "the machine has not joined the cluster yet",
        };
        return { conditions: { Registered: waiting, Ready: waiting }, again: "1m" };
      }
      if (step.kind === "register") return register(claim, node, context);
      const status = { nodeName: node.metadata.name };
      const Registered = met("Registered");
      if ("reason" in step) {
        const unready = { status: false, reason: step.reason, message: step.message };
        const Initialized = step.kind === "doubt" ? met("Initialized") : unready;
        if (step.reason === "NodeNotReady" && !(await market.provider.find(claim.metadata.name, context.signal))) {
          return giveUp(claim, "MachineGone", "its machine no longer exists", context);
        }
        return { status, conditions: { Registered, Initialized, Ready: unready }, again: "30s" };
      }
      if (step.kind === "initialize") {
        await context.patch(
          Node,
          node,
          { metadata: { labels: { [nodeLabels.initialized]: "true" } } },
          { blind: true },
        );
      }
      return { status, conditions: { Registered, Initialized: met("Initialized"), Ready: met("Ready") } };
    },
    async finalize(claim, context) {
      const { name } = claim.metadata;
      if (await market.provider.find(name, context.signal)) {
        const blocker = await drain(claim, nodeOf(claim, context), context);
        if (blocker) {
          if (blocker.reason !== "Draining") context.event(blocker.reason, blocker.message, { warning: true });
          return {
            conditions: { Drained: { status: false, ...blocker } },
            again: blocker.reason === "Draining" ? "1s" : "10s",
          };
        }
      }
      await market.provider.terminate(name, context.signal);
      // A machine that was still booting may have registered a moment ago.
      const left = nodeOf(claim, context) ?? (await context.fetch(Node, name));
      if (left && (!claim.status?.providerID || left.spec?.providerID === claim.status.providerID)) {
        const finalizers = left.metadata.finalizers?.filter((finalizer) => finalizer !== terminationFinalizer);
        if (finalizers) await context.patch(Node, left, { metadata: { finalizers } });
        await context.remove(Node, left);
      }
      context.log.info("terminated a node");
      return {};
    },
  });
}

function poolOf({ metadata }: NodeClaim, { get }: LifeContext): Stored<NodePool> | undefined {
  return get(NodePool, metadata.labels?.[nodeLabels.nodePool] ?? "");
}

async function giveUp(
  claim: Stored<NodeClaim>,
  reason: string,
  message: string,
  context: LifeContext,
): Promise<Report> {
  const text = `NodeClaim ${claim.metadata.name} is being removed: ${message}`;
  context.event(reason, text, { warning: true, on: poolOf(claim, context) ?? claim });
  context.log.warn({ reason }, text);
  await context.remove(NodeClaim, claim);
  return {};
}

async function launch(claim: Stored<NodeClaim>, market: Market, context: LifeContext): Promise<Report> {
  const pool = poolOf(claim, context);
  const types = await market.typesFor(pool, claim.spec.nodeClassRef, context);
  const poolLabels = poolLabelsOf(claim, types);
  const purchases = purchasesFor(claim, poolLabels, market.withoutSoldOut(types));
  const machine = await market.provider
    .launch(claim.metadata.name, purchases, context.signal)
    .catch((error: unknown) => {
      context.signal.throwIfAborted();
      return { error };
    });
  if ("error" in machine) {
    const message = messageOf(machine.error);
    if (machine.error instanceof SoldOut) {
      market.noteSoldOut(purchases);
      return giveUp(claim, "InsufficientCapacity", message, context);
    }
    const failed = { status: false, reason: "LaunchFailed", message };
    context.event(failed.reason, message, { warning: true });
    return { conditions: { Launched: failed, Ready: failed }, again: "5s" };
  }

  const dropped = Object.fromEntries(Object.keys(claim.metadata.labels ?? {}).map((key) => [key, null]));
  const labels = { ...dropped, ...poolLabels, ...machine.labels };
  const annotations = { [claimAnnotations.hourlyPrice]: String(machine.hourlyPrice) };
  await context.patch(NodeClaim, claim, { metadata: { labels, annotations } }, { blind: true });
  const {
    [nodeLabels.instanceType]: type,
    [nodeLabels.capacityType]: capacity,
    [nodeLabels.zone]: zone,
  } = machine.labels;
  context.event("Launched", `${type}, ${capacity}, in ${zone}, at ${machine.hourlyPrice} USD an hour`);
  return {
    status: {
      providerID: machine.providerId,
      capacity: toQuantities(machine.capacity),
      allocatable: toQuantities(machine.allocatable),
    },
    conditions: { Launched: met("Launched") },
  };
}

/** One write gives the Node its pool's labels, lifts the taint that it booted with, and reserves it for its pods. */
async function register(claim: NodeClaim, node: Stored<Node>, context: LifeContext): Promise<Report> {
  const { [claimAnnotations.plannedPods]: _, ...annotations } = claim.metadata.annotations ?? {};
  const steered = plannedPodsOf(claim) && poolOf(claim, context)?.metadata.annotations?.[steeringAnnotation] !== "off";
  await context.patch(Node, node, {
    metadata: {
      labels: { ...claim.metadata.labels, [nodeLabels.registered]: "true" },
      annotations: { ...annotations, ...(steered && { [reservedAnnotation]: "true" }) },
      finalizers: [...new Set([...(node.metadata.finalizers ?? []), terminationFinalizer])],
    },
    spec: {
      taints: node.spec?.taints?.filter(({ key }) => key !== unregisteredTaint.key),
      ...(steered && { unschedulable: true }),
    },
  });
  return { status: { nodeName: node.metadata.name }, conditions: { Registered: met("Registered") } };
}

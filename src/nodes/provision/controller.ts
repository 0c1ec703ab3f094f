import { claimAnnotations, NodeClaim } from "../../kinds/node-claim.ts";
import { NodePool } from "../../kinds/node-pool.ts";
import { Node, Pod } from "../../kube/generated/core.ts";
import { keyOf } from "../../kube/kind.ts";
import type { Plan } from "../../planner/result.ts";
import { type Controller, isApiError, loop, only } from "../../sdk/index.ts";
import { inParallel } from "../in-parallel.ts";
import type { Market } from "../market.ts";
import { needsNode } from "../pods.ts";
import { Batch } from "./batch.ts";
import { displacedPods, unansweredNotices } from "./displaced.ts";
import { createClaim, newClaim } from "./new-claim.ts";
import { observe, type ProvisionContext, provisionKinds } from "./observe.ts";
import { crowdOf, nextOpeningStep } from "./opening.ts";
import type { Planner } from "./planner-thread.ts";
import { open, Steering, type Waiting } from "./steering.ts";

/** How often pods that no plan could place are tried again, unless a pool or the set of claims changes first. */
const replanMs = 10_000;
const mostPodEvents = 100;
/** The first nodes to register have the scheduler try every pending pod again, and later claims would queue behind that. */
const mostClaimsAtOnce = 200;

/** Launches nodes for the pods that the scheduler cannot place, and sees those pods onto them. */
export function provisioning(market: Market, planner: Planner): Controller {
  const batch = new Batch();
  const steering = new Steering();
  let last = { atMs: Number.NEGATIVE_INFINITY, fleet: "" };

  return loop("provisioning", {
    reads: provisionKinds,
    writes: [only(NodeClaim, { verbs: ["create", "patch"] }), only(Node, { verbs: ["patch"] })],
    rules: [{ apiGroups: [""], resources: ["pods/binding"], verbs: ["create"] }],
    debounce: "200ms",
    timeout: "10m",
    async run(context) {
      const pods = context.list(Pod, { fields: { "spec.nodeName": "" } }).filter(needsNode);
      const waiting = new Map(pods.map((pod) => [keyOf(pod.metadata), pod]));
      const newNodes = steering.newNodes(waiting, context);
      const crowd = crowdOf(newNodes, waiting.size);
      const planned = new Set(newNodes.flatMap((node) => node.planned));
      const [displaced, notices] = [displacedPods(context), unansweredNotices(context)];
      const unplanned = [...pods, ...displaced].filter(({ metadata }) => !planned.has(keyOf(metadata)));
      const nowMs = performance.now();
      const remainingMs = batch.remainingMs(
        unplanned.map(({ metadata }) => metadata.uid),
        nowMs,
      );
      const fleet = fleetOf(context);
      const retry = remainingMs === undefined && (fleet !== last.fleet || nowMs - last.atMs >= replanMs);
      const launching = unplanned.length > 0 && (remainingMs === 0 || retry || notices.length > 0);

      // First, so that a plan that keeps failing cannot keep nodes shut.
      await open(newNodes, crowd, context);
      if (launching || newNodes.some((node) => nextOpeningStep(node, crowd) === "bind")) {
        const plan = await planner(await observe(market, context), context.signal);
        if (launching) {
          await launch(
            plan,
            new Map([...waiting, ...displaced.map((pod) => [keyOf(pod.metadata), pod] as const)]),
            context,
          );
          batch.close();
          last = { atMs: performance.now(), fleet };
        }
        await steering.follow(plan, newNodes, waiting, context);
      }
      const answered = { metadata: { annotations: { [claimAnnotations.noticeAnswered]: "true" } } };
      await inParallel(notices, (claim) => context.patch(NodeClaim, claim, answered, { blind: true }));
      if (remainingMs) return { again: remainingMs };
      if (newNodes.length > 0) return { again: "500ms" };
      return unplanned.length > 0 ? { again: replanMs } : {};
    },
  });
}

/** Changes when a pool is edited, or a claim comes or goes. */
function fleetOf({ list }: ProvisionContext): string {
  return [...list(NodePool), ...list(NodeClaim)].map(({ metadata }) => `${metadata.uid}@${metadata.generation}`).join();
}

async function launch(plan: Plan, waiting: Waiting, context: ProvisionContext): Promise<void> {
  let events = 0;
  const tell = (key: string, reason: string, message: string, warning: boolean): void => {
    const pod = waiting.get(key);
    if (pod && events++ < mostPodEvents) context.event(reason, message, { on: pod, warning });
  };
  for (const { pod, reason } of plan.unschedulable) tell(pod, "NoNodeFits", reason, true);

  // Pods of a node that is draining share a launch, but only a pod that waits, or is under notice, justifies one.
  const needed = plan.launch.filter(({ pods }) => pods.some((pod) => waiting.has(pod)));
  const launchOne = async (planned: Plan["launch"][number]): Promise<void> => {
    const { nodePool, instanceType, capacityType, zone, hourlyPrice, pods } = planned;
    const pool = context.get(NodePool, nodePool);
    if (!pool) return;
    const claim = await createClaim(newClaim(planned, pool), context).then(
      ({ metadata }) => metadata.name,
      (error: unknown) => {
        // A lasting refusal, such as an admission policy's, must not hold up the other pools.
        if (!isApiError(error, 400, 403, 422)) throw error;
        const refusal = `NodePool ${nodePool} cannot launch: ${error.message.replace(/ "[^"]+" is /, " is ")}`;
        context.event("NodeClaimRefused", refusal, { on: pool, warning: true });
        for (const pod of pods) tell(pod, "NodeClaimRefused", refusal, true);
      },
    );
    if (!claim) return;
    context.log.info({ claim, instanceType, capacityType, zone, hourlyPrice, pods: pods.length }, "planned a node");
    const message = `NodeClaim ${claim} (${instanceType}, ${capacityType}, ${zone}) is starting for this pod`;
    for (const pod of pods) tell(pod, "Nominated", message, false);
  };
  await inParallel(needed, launchOne, mostClaimsAtOnce);
}

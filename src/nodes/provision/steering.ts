import { claimAnnotations, NodeClaim, plannedPodsOf } from "../../kinds/node-claim.ts";
import { reservedAnnotation } from "../../kinds/node-labels.ts";
import { messageOf } from "../../kube/errors.ts";
import { Node, Pod } from "../../kube/generated/core.ts";
import type { Plan } from "../../planner/result.ts";
import { isApiError, type Stored } from "../../sdk/index.ts";
import { msSince, nodeOf } from "../claims.ts";
import { heldFor } from "../disrupt/replacements.ts";
import { inParallel } from "../in-parallel.ts";
import { isResident, isUnschedulable } from "../pods.ts";
import type { ProvisionContext } from "./observe.ts";
import { type Crowd, nextOpeningStep, type Opening } from "./opening.ts";

/** Pods that need a node, by `namespace/name`. */
export type Waiting = ReadonlyMap<string, Stored<Pod>>;

export interface NewNode extends Opening {
  readonly claim: Stored<NodeClaim>;
  readonly node: Stored<Node> | undefined;
  readonly planned: readonly string[];
}

/**
 * Puts pods on the nodes that were launched for them. The scheduler would spread them otherwise and strand some, and
 * each stranded pod costs a further node.
 */
export class Steering {
  /** Waiting pods that we have bound already (true), or must leave to the scheduler (false). */
  readonly #done = new Map<string, boolean>();

  newNodes(waiting: Waiting, context: ProvisionContext): NewNode[] {
    const uids = new Set([...waiting.values()].map(({ metadata }) => metadata.uid));
    for (const uid of this.#done.keys()) if (!uids.has(uid)) this.#done.delete(uid);
    const unbound = context.list(Pod, { fields: { "spec.nodeName": "" } });
    const wantedByDaemons = new Set(unbound.filter((pod) => isResident(pod) && !isUnschedulable(pod)).map(targetOf));
    return context.list(NodeClaim).flatMap((claim) => {
      const planned = plannedPodsOf(claim);
      if (!planned || claim.metadata.deletionTimestamp) return [];
      const node = nodeOf(claim, context);
      const reserved = node?.metadata.annotations?.[reservedAnnotation] !== undefined;
      const pods = planned.flatMap((key) => waiting.get(key) ?? []);
      return {
        claim,
        node,
        planned,
        reserved,
        initializedForMs: msSince(claim, "Initialized", Date.now()),
        waiting: pods.length,
        bindable: reserved ? pods.filter(({ metadata }) => !this.#done.has(metadata.uid)).length : 0,
        daemonsWaiting: node !== undefined && wantedByDaemons.has(node.metadata.name),
        ...(heldFor(claim).length > 0 && {
          held: { needsScheduler: pods.some(({ metadata }) => this.#done.get(metadata.uid) === false) },
        }),
      };
    });
  }

  /** Follows a fresh plan, which has checked each placement against the cluster as it is now. */
  async follow(plan: Plan, newNodes: readonly NewNode[], waiting: Waiting, context: ProvisionContext): Promise<void> {
    const arriving = new Map(plan.keep.map((kept) => [kept.nodeClaim, kept.arriving]));
    const leftToScheduler = new Set(plan.leftToScheduler);
    const bindings: [Stored<Pod>, string][] = [];
    await inParallel(newNodes, async ({ claim, node, planned, reserved, initializedForMs }) => {
      const keys = (arriving.get(claim.metadata.name) ?? []).filter((key) => waiting.has(key));
      if (
        keys.toSorted().join() !==
        planned
          .filter((key) => waiting.has(key))
          .sort()
          .join()
      ) {
        const annotations = { [claimAnnotations.plannedPods]: JSON.stringify(keys) };
        await context.patch(NodeClaim, claim, { metadata: { annotations } }, { blind: true });
      }
      if (!node || !reserved || initializedForMs === undefined) return;
      for (const key of keys) {
        const pod = waiting.get(key);
        if (!pod || this.#done.has(pod.metadata.uid)) continue;
        this.#done.set(pod.metadata.uid, false);
        if (!leftToScheduler.has(key)) bindings.push([pod, node.metadata.name]);
      }
    });
    await inParallel(bindings, async ([pod, node]) => this.#done.set(pod.metadata.uid, await bind(pod, node, context)));
  }
}

export async function open(newNodes: readonly NewNode[], crowd: Crowd, { patch }: ProvisionContext): Promise<void> {
  await inParallel(newNodes, async (newNode) => {
    const { claim, node } = newNode;
    const step = nextOpeningStep(newNode, crowd);
    if (step === "uncordon" && node) {
      const metadata = { annotations: { [reservedAnnotation]: null } };
      await patch(Node, node, { metadata, spec: { unschedulable: null } }, { blind: true });
    } else if (step === "forget") {
      await patch(
        NodeClaim,
        claim,
        { metadata: { annotations: { [claimAnnotations.plannedPods]: null } } },
        { blind: true },
      );
    }
  });
}

/** A binding that fails is left to the scheduler. */
async function bind(pod: Stored<Pod>, node: string, { client, log, signal }: ProvisionContext): Promise<boolean> {
  const { name, namespace, uid } = pod.metadata;
  const body = {
    apiVersion: "v1",
    kind: "Binding",
    metadata: { name, namespace, uid },
    target: { kind: "Node", name: node },
  };
  try {
    await client.request({ method: "POST", path: client.pathOf(Pod, pod.metadata, "binding"), body, signal });
    return true;
  } catch (error) {
    signal.throwIfAborted();
    if (isApiError(error, 404, 409)) return true;
    log.warn({ pod: name, namespace, node, error: messageOf(error) }, "binding failed");
    return false;
  }
}

/** The DaemonSet controller names a pod's node in its affinity. */
function targetOf({ spec }: Pod): string | undefined {
  const required = spec?.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution;
  return required?.nodeSelectorTerms[0]?.matchFields?.[0]?.values?.[0];
}

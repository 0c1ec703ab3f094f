import type { NodeClaim } from "../../kinds/node-claim.ts";
import { nodeLabels } from "../../kinds/node-labels.ts";
import { type Node, Pod } from "../../kube/generated/core.ts";
import { keyOf } from "../../kube/kind.ts";
import { type Context, isApiError, type Stored } from "../../sdk/index.ts";
import { setTaintedToGo, taintedAtMs, taintSettleMs } from "../claims.ts";
import { inParallel } from "../in-parallel.ts";
import { livePodsOn, podsOn, type standingKinds, standingsOf } from "../standing.ts";
import { nextToLeave } from "./order.ts";

type DrainContext = Context<(typeof standingKinds)[number], typeof Node>;

export interface Blocker {
  readonly reason: "LocalVolume" | "DoNotDisrupt" | "EvictionRefused" | "Draining";
  readonly message: string;
}

/** Takes the next step in emptying a node. Undefined means that nothing of value is left on it. */
export async function drain(
  claim: NodeClaim,
  node: Stored<Node> | undefined,
  context: DrainContext,
): Promise<Blocker | undefined> {
  const known = node ?? standIn(claim);
  const pods = podsOn(known, context);
  const pins = standingsOf([{ claim, node: known, pods }], context).get(known.metadata.name)?.pins ?? [];
  const volume = pins.find(({ rule }) => rule === "LocalVolume");
  // The volume's pod can run nowhere else, so it must be able to start here again.
  if (node) await setTaintedToGo(node, !volume, context);
  if (volume)
    return { reason: "LocalVolume", message: `${volume.message}. The node goes once that volume is deleted.` };
  if (!node) return undefined;

  const [sinceMs, nowMs] = [taintedAtMs(node), Date.now()];
  const settling: Blocker = { reason: "Draining", message: "no new pod is admitted" };
  if (sinceMs === undefined) return settling;
  const next = nextToLeave(pods, sinceMs, nowMs);
  if (next.length === 0) {
    const quiet =
      nowMs - sinceMs >= taintSettleMs && nextToLeave(await livePodsOn(node, context), sinceMs, nowMs).length === 0;
    return quiet ? undefined : settling;
  }
  let blocker: Blocker = { reason: "Draining", message: `waiting for ${next.length} of its pods to stop` };
  await inParallel(next, async (pod) => {
    if (pod.metadata.deletionTimestamp) return;
    const pin = pins.find(({ rule, object }) => rule === "DoNotDisrupt" && object === `Pod/${keyOf(pod.metadata)}`);
    const refusal: Blocker | undefined = pin
      ? { reason: "DoNotDisrupt", message: pin.message }
      : await evict(pod, context);
    blocker = refusal ?? blocker;
  });
  return blocker;
}

/** A machine keeps its disks even if its Node was deleted by force. */
function standIn({ metadata, status }: NodeClaim): Node {
  const name = status?.nodeName ?? metadata.name;
  return {
    apiVersion: "v1",
    kind: "Node",
    metadata: { name, labels: { ...metadata.labels, [nodeLabels.hostname]: name } },
  };
}

async function evict(pod: Stored<Pod>, { client, signal }: DrainContext): Promise<Blocker | undefined> {
  const { name, namespace, uid } = pod.metadata;
  const body = {
    apiVersion: "policy/v1",
    kind: "Eviction",
    metadata: { name, namespace },
    deleteOptions: { preconditions: { uid } },
  };
  try {
    await client.request({
      method: "POST",
      path: client.pathOf(Pod, pod.metadata, "eviction"),
      body,
      signal,
      retry: false,
    });
  } catch (error) {
    // 429 is a budget's no; 500 is what a pod under two budgets gets.
    if (isApiError(error, 429, 500))
      return { reason: "EvictionRefused", message: `Pod ${namespace}/${name}: ${error.message}` };
    if (!isApiError(error, 404, 409)) throw error;
  }
  return undefined;
}

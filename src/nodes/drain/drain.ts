import { type Node, Pod } from "../../kube/generated/core.ts";
import { keyOf } from "../../kube/kind.ts";
import { type Context, isApiError, type Stored } from "../../sdk/index.ts";
import { isTaintedToGo, setTaintedToGo } from "../claims.ts";
import { inParallel } from "../in-parallel.ts";
import { standingsOf, type volumeKinds } from "../standing.ts";
import { nextToLeave } from "./order.ts";

type DrainContext = Context<typeof Pod | (typeof volumeKinds)[number], typeof Node>;

export interface Blocker {
  readonly reason: "LocalVolume" | "DoNotDisrupt" | "EvictionRefused" | "Draining";
  readonly message: string;
}

/** Takes the next step in emptying a node. Undefined means that nothing of value is left on it. */
export async function drain(node: Stored<Node>, context: DrainContext): Promise<Blocker | undefined> {
  const { name } = node.metadata;
  const pods = context.list(Pod, { fields: { "spec.nodeName": name } });
  const pins = standingsOf([node], pods, context).get(name)?.pins ?? [];
  const volume = pins.find(({ rule }) => rule === "LocalVolume");
  if (volume) {
    // The volume's pod can run nowhere else, so it must be able to start here again.
    await setTaintedToGo(node, false, context);
    return { reason: "LocalVolume", message: `${volume.message}. The node goes once that volume is deleted.` };
  }
  if (!isTaintedToGo(node)) {
    await setTaintedToGo(node, true, context);
    return { reason: "Draining", message: "no new pod is admitted" };
  }

  const next = nextToLeave(pods, Date.now());
  if (next.length === 0) return undefined;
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

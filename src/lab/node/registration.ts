import type { Client } from "../../kube/client.ts";
import { messageOf } from "../../kube/errors.ts";
import { Node } from "../../kube/generated/core.ts";
import type { Machine } from "../../providers/local/machine-api.ts";
import { log } from "../keep-running.ts";
import { waitFor } from "../wait.ts";
import { kubeletMaySet } from "./settings.ts";

/** Whether a node's kubelet has said, at `sinceMs` or later, that it is Ready. A stopped one's last word lingers. */
export function isReadySince(node: Node | undefined, sinceMs: number): boolean {
  const ready = node?.status?.conditions?.find(({ type }) => type === "Ready");
  return ready?.status === "True" && isSince(ready.lastHeartbeatTime, sinceMs);
}

/** Kubernetes keeps whole seconds. */
export function isSince(time: string | undefined, sinceMs: number): boolean {
  return Date.parse(time ?? "") >= sinceMs - (sinceMs % 1000);
}

/** Gives a booted machine's Node what a kubelet cannot: reserved labels, and extended resources, which it resets. */
export async function completeRegistration(client: Client, machine: Machine, stopped: AbortSignal): Promise<void> {
  const bootedMs = Date.now();
  const labels = Object.entries(machine.labels).filter(([key]) => !kubeletMaySet(key));
  const extended = Object.entries(machine.allocatable).filter(([name]) => name.includes("/"));
  if (labels.length + extended.length === 0) return;
  const resources = Object.fromEntries(extended.map(([name, amount]) => [name, String(amount)]));
  const key = { name: machine.name };
  let problem = "";
  const complete = async (): Promise<boolean> => {
    if (!isReadySince(await client.get(Node, key), bootedMs)) return false;
    await client.patch(Node, key, { metadata: { labels: Object.fromEntries(labels) } });
    await client.patch(
      Node,
      key,
      { status: { capacity: resources, allocatable: resources } },
      { subresource: "status" },
    );
    return true;
  };
  const attempt = () =>
    stopped.aborted ||
    complete().catch((error: unknown) => {
      problem = `: ${messageOf(error)}`;
      return false;
    });
  await waitFor(`node ${machine.name} to register`, attempt, 10 * 60_000).catch((error: unknown) =>
    log(messageOf(error) + problem),
  );
}

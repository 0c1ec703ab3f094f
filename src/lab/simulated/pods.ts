import { isApiError } from "../../kube/errors.ts";
import { type Node, Pod } from "../../kube/generated/core.ts";
import type { Stored } from "../../kube/kind.ts";
import { AddressPool } from "./addresses.ts";
import { Backlog } from "./backlog.ts";
import { addressOfNode } from "./node-object.ts";
import { nextPodStep, podStatus } from "./pod-step.ts";
import { follow, type Simulation } from "./simulation.ts";

/** Plays the kubelet for the pods of every live Node, from one watch. Returns the way to say that a Node came alive. */
export function simulatePods(simulation: Simulation, live: (name: string) => Node | undefined): (name: string) => void {
  const { client, signal } = simulation;
  const byNode = new Map<string, Set<string>>();
  const addresses = new AddressPool(241);
  const nodeNameOf = (pod: Pod): string => pod.spec?.nodeName ?? "";

  async function advance(pod: Stored<Pod>, node: Node): Promise<number | undefined> {
    const { uid, resourceVersion } = pod.metadata;
    const step = nextPodStep(pod, Date.now());
    if (step.action === "wait") return step.forMs;
    if (step.action === "delete") await client.delete(Pod, pod.metadata, { uid, gracePeriodSeconds: 0, signal });
    if (step.action === "report") {
      const hostIp = addressOfNode(node) ?? "";
      const podIp = pod.spec?.hostNetwork ? hostIp : addresses.addressOf(uid);
      const status = podStatus(pod, step.phase, { hostIp, podIp }, Date.now());
      const patch = { metadata: { resourceVersion }, status };
      await client.patch(Pod, pod.metadata, patch, { subresource: "status", signal });
    }
    return undefined;
  }

  const backlog = new Backlog({
    ...simulation,
    workers: 16,
    async work(uid) {
      // Every address in use must be known before one is given out.
      await listed;
      const pod = objects.get(uid);
      const node = pod && live(nodeNameOf(pod));
      if (!pod || !node) return undefined;
      return advance(pod, node).catch((error: unknown) => {
        // The pod has changed since, and the watch brings it back.
        if (isApiError(error, 404, 409)) return undefined;
        throw error;
      });
    },
  });

  const { objects, listed } = follow(simulation, Pod, {
    fieldSelector: "spec.nodeName!=",
    changed(pod) {
      const { uid } = pod.metadata;
      byNode.set(nodeNameOf(pod), (byNode.get(nodeNameOf(pod)) ?? new Set<string>()).add(uid));
      if (pod.status?.podIP && !pod.spec?.hostNetwork) addresses.record(uid, pod.status.podIP);
      backlog.add(uid);
    },
    deleted(pod) {
      const neighbours = byNode.get(nodeNameOf(pod));
      neighbours?.delete(pod.metadata.uid);
      if (neighbours?.size === 0) byNode.delete(nodeNameOf(pod));
      addresses.release(pod.metadata.uid);
    },
  });

  return (name) => {
    for (const uid of byNode.get(name) ?? []) backlog.add(uid);
  };
}

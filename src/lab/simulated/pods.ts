import { type Node, Pod, type PodStatus } from "../../kube/generated/core.ts";
import { keyOf, type Stored } from "../../kube/kind.ts";
import { hasEnded } from "../../kube/pod.ts";
import { AddressPool } from "./addresses.ts";
import { addressOfNode } from "./node-object.ts";
import { nextPodStep, podStatus, rejection } from "./pod-step.ts";
import { follow, type Simulation, workAfter } from "./simulation.ts";

/** Plays the kubelet for the pods of every live Node, from one watch. Returns the way to say that a Node came alive. */
export function simulatePods(simulation: Simulation, live: (name: string) => Node | undefined): (name: string) => void {
  const { client, signal } = simulation;
  const addresses = new AddressPool(241);
  /** The UIDs of the pods that were given room, whether or not their status says so yet. */
  const admitted = new Set<string>();
  const podsOn = (name: string) => pods.list({ fields: { "spec.nodeName": name } });

  function admit(pod: Stored<Pod>, node: Node): PodStatus | undefined {
    if (admitted.has(pod.metadata.uid)) return undefined;
    const neighbours = podsOn(node.metadata.name).filter(
      (other) => admitted.has(other.metadata.uid) && !hasEnded(other),
    );
    const refused = rejection(pod, node, neighbours);
    if (!refused) admitted.add(pod.metadata.uid);
    return refused;
  }

  async function advance(key: string): Promise<void> {
    const pod = pods.get(key);
    const node = live(pod?.spec?.nodeName ?? "");
    if (!pod || !node) return;
    const { uid, resourceVersion } = pod.metadata;
    const step = nextPodStep(pod, Date.now());
    if (step.action === "wait") queue.add(key, step.forMs);
    if (step.action === "delete") await client.delete(Pod, pod.metadata, { uid, gracePeriodSeconds: 0, signal });
    if (step.action !== "report") return;
    const hostIp = addressOfNode(node) ?? "";
    const podIp = pod.spec?.hostNetwork ? hostIp : addresses.addressOf(uid);
    const status = admit(pod, node) ?? podStatus(pod, step.phase, { hostIp, podIp }, Date.now());
    const patch = { metadata: { resourceVersion }, status };
    pods.saw(await client.patch(Pod, pod.metadata, patch, { subresource: "status", signal }));
  }

  const pods = follow(simulation, Pod, (before, pod) => {
    if (before && before.metadata.uid !== pod?.metadata.uid) {
      addresses.release(before.metadata.uid);
      admitted.delete(before.metadata.uid);
    }
    if (!pod?.spec?.nodeName) return;
    if (pod.status?.startTime) admitted.add(pod.metadata.uid);
    if (pod.status?.podIP && !pod.spec.hostNetwork) addresses.record(pod.metadata.uid, pod.status.podIP);
    queue.add(keyOf(pod.metadata));
  });
  // After a restart, the addresses and the room in use must be known before any is given out.
  const queue = workAfter(simulation, pods.listed, 16, advance);

  return (name) => {
    for (const { metadata } of podsOn(name)) queue.add(keyOf(metadata));
  };
}

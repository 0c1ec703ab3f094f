import { isApiError } from "../../kube/errors.ts";
import { Lease } from "../../kube/generated/coordination.ts";
import { Node } from "../../kube/generated/core.ts";
import type { Stored } from "../../kube/kind.ts";
import type { Machine } from "../../providers/local/machine-api.ts";
import { AddressPool } from "./addresses.ts";
import { Backlog } from "./backlog.ts";
import { addressOfNode, healthyConditions, nodeOf } from "./node-object.ts";
import { follow, type Simulation } from "./simulation.ts";

export interface SimulatedNodes {
  switchOn(machine: Machine): Promise<void>;
  switchOff(name: string): void;
  /** The Node, while it exists and its machine is on. */
  live(name: string): Node | undefined;
}

const isReady = (node: Node): boolean =>
  node.status?.conditions?.some(({ type, status }) => type === "Ready" && status === "True") ?? false;

/** Registers Nodes and keeps them Ready. Like a kubelet, it does not bring back a Node that was deleted. */
export function simulateNodes(
  simulation: Simulation,
  heartbeatMs: number,
  onLive: (name: string) => void,
): SimulatedNodes {
  const { client, signal } = simulation;
  const on = new Set<string>();
  const nodes = new Map<string, Stored<Node>>();
  const addresses = new AddressPool(240);
  const live = (name: string) => (on.has(name) ? nodes.get(name) : undefined);

  async function beat(name: string): Promise<number | undefined> {
    const node = live(name);
    if (!node) return undefined;
    const { uid, resourceVersion } = node.metadata;
    const now = new Date();
    const ownerReferences = [{ apiVersion: "v1", kind: "Node", name, uid }];
    // A Lease's times have six decimals.
    const spec = { holderIdentity: name, renewTime: now.toISOString().replace("Z", "000Z") };
    await client.apply(Lease, { metadata: { name, namespace: "kube-node-lease", ownerReferences }, spec }, { signal });
    if (!isReady(node)) {
      const ours = healthyConditions(now);
      const others = (node.status?.conditions ?? []).filter(({ type }) => !ours.some((own) => own.type === type));
      const patch = { metadata: { resourceVersion }, status: { conditions: [...others, ...ours] } };
      await client.patch(Node, { name }, patch, { subresource: "status", signal });
    }
    // Uneven, so that machines launched together drift apart.
    return heartbeatMs * (0.75 + Math.random() / 4);
  }

  const heartbeats = new Backlog({ ...simulation, workers: 4, work: beat });
  function wake(name: string): void {
    heartbeats.add(name);
    onLive(name);
  }

  const { listed } = follow(simulation, Node, {
    changed(node) {
      const { name } = node.metadata;
      const isNew = !nodes.has(name);
      nodes.set(name, node);
      const address = addressOfNode(node);
      if (address) addresses.record(name, address);
      if (isNew || !isReady(node)) wake(name);
    },
    deleted({ metadata: { name } }) {
      nodes.delete(name);
      addresses.release(name);
    },
  });

  return {
    live,
    async switchOn(machine) {
      const { name } = machine;
      await listed;
      if (!nodes.has(name)) {
        await client.create(Node, nodeOf(machine, addresses.addressOf(name), new Date()), { signal }).catch((error) => {
          if (!isApiError(error, 409)) throw error;
        });
      }
      on.add(name);
      wake(name);
    },
    switchOff: (name) => void on.delete(name),
  };
}

/**
 * Machines that exist only as Node objects. No container runs, and nothing answers at a node's or a pod's address:
 * those come from 240.0.0.0/4, which is reserved, so that they name no real host.
 */
import { setMaxListeners } from "node:events";
import type { Client } from "../../kube/client.ts";
import { createLogger, type Logger } from "../../sdk/log.ts";
import type { Machines } from "../machines.ts";
import { releases } from "../releases.ts";
import { simulateNodes } from "./nodes.ts";
import { simulatePods } from "./pods.ts";

/** The control plane's `nodeGraceSeconds`: four heartbeats, which come at a third of a kubelet's pace. */
export const simulatedGraceSeconds = 120;

export interface SimulationOptions {
  readonly heartbeatMs?: number;
  readonly log?: Logger;
}

export function simulatedMachines(client: Client, signal: AbortSignal, options: SimulationOptions = {}): Machines {
  const { heartbeatMs = (simulatedGraceSeconds / 4) * 1000, log = createLogger("simulated-nodes") } = options;
  // Every call in flight listens to it.
  setMaxListeners(0, signal);
  const simulation = { client, signal, log };
  const wakePodsOf = simulatePods(simulation, (name) => nodes.live(name));
  const nodes = simulateNodes(simulation, heartbeatMs, wakePodsOf);
  const silence = async (name: string) => nodes.switchOff(name);
  const resume = async (name: string) => nodes.resume(name);
  return {
    host: { simulated: true, kubernetesVersions: [...releases] },
    upgrade: (_version, upgradeControlPlane) => upgradeControlPlane(),
    // All that such a node does is talk to the API server.
    faults: {
      kill: silence,
      freeze: silence,
      async partition(name, from) {
        if (from !== "nodes") return silence(name);
        throw new Error("simulated nodes never talk to one another; use --from api, or real nodes");
      },
      heal: resume,
    },
    start: nodes.switchOn,
    remove: silence,
  };
}

import { LocalVolume } from "../../kinds/local-volume.ts";
import { Node } from "../../kube/generated/core.ts";
import { type Client, controller, type Logger, operator, run, trueCondition } from "../../sdk/index.ts";
import { carryOut } from "../../storage/node-operator.ts";

const volumes = controller(LocalVolume, {
  reads: [Node],
  whileDeleting: true,
  reconcile(volume, { get }) {
    if (!trueCondition(get(Node, volume.spec.nodeName), "Ready")) return;
    const size = async () => volume.spec.sizeBytes;
    return carryOut(volume, { create: size, sizeOf: size, erase: async () => undefined });
  },
});

/**
 * Answers for the volume plugin of every Ready node, until the signal aborts. No file exists and every size fits. The
 * storage operator does the rest, as on real nodes. It may start before the LocalVolume kind is installed.
 */
export function simulatedVolumes(client: Client, signal: AbortSignal, log?: Logger): Promise<void> {
  return run(operator("simulated-volumes", [volumes], { election: false }), { client, signal, log });
}

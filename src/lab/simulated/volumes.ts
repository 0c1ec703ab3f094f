import { LocalSnapshot } from "../../kinds/local-snapshot.ts";
import { largestVolumeBytes } from "../../kinds/local-storage.ts";
import { LocalVolume } from "../../kinds/local-volume.ts";
import { systemNamespace } from "../../kinds/node-move.ts";
import { Node } from "../../kube/generated/core.ts";
import { CSIStorageCapacity, StorageClass } from "../../kube/generated/storage.ts";
import { fromBytes } from "../../kube/quantity.ts";
import { type Client, controller, type Logger, operator, run, trueCondition } from "../../sdk/index.ts";
import type { Disks } from "../../storage/disks.ts";
import { driverName } from "../../storage/driver.ts";
import { carryOut, carryOutSnapshot } from "../../storage/node/carry-out.ts";

function disksOf(sizeBytes: number, takenAt = new Date().toISOString()): Disks {
  const [size, nothing] = [async () => sizeBytes, async () => undefined];
  return {
    ...{ create: size, sizeOf: size, grow: size, erase: nothing, roomBytes: async () => largestVolumeBytes },
    ...{ takeSnapshot: nothing, findSnapshot: async () => ({ sizeBytes, takenAt }), eraseSnapshot: nothing },
  };
}

const volumes = controller(LocalVolume, {
  reads: [Node],
  whileDeleting: true,
  reconcile(volume, { get, signal }) {
    if (!trueCondition(get(Node, volume.spec.nodeName), "Ready")) return;
    return carryOut(volume, disksOf(volume.spec.sizeBytes), signal);
  },
});

const snapshots = controller(LocalSnapshot, {
  reads: [Node, LocalVolume],
  whileDeleting: true,
  reconcile(snapshot, { get, signal }) {
    const { spec, status } = snapshot;
    if (!trueCondition(get(Node, spec.nodeName), "Ready")) return;
    const sizeBytes = status?.sizeBytes ?? get(LocalVolume, spec.volume)?.spec.sizeBytes ?? 0;
    return carryOutSnapshot(snapshot, disksOf(sizeBytes, status?.takenAt), signal);
  },
});

/** One object for each class says that every node has room. */
const capacities = controller(StorageClass, {
  owns: [CSIStorageCapacity],
  filter: ({ provisioner }) => provisioner === driverName,
  async reconcile({ metadata: { name } }, { apply }) {
    const room = { storageClassName: name, nodeTopology: {}, capacity: fromBytes(largestVolumeBytes) };
    await apply(CSIStorageCapacity, { metadata: { name, namespace: systemNamespace }, ...room });
  },
});

/**
 * Answers for the volume plugin of every Ready node, until the signal aborts. No file exists and every size fits. The
 * storage operator does the rest, as on real nodes. It may start before the LocalVolume kind is installed.
 */
export function simulatedVolumes(client: Client, signal: AbortSignal, log?: Logger): Promise<void> {
  const simulation = operator("simulated-volumes", [volumes, snapshots, capacities], { election: false });
  return run(simulation, { client, signal, log });
}

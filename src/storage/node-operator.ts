import { LocalVolume } from "../kinds/local-volume.ts";
import { messageOf } from "../kube/errors.ts";
import { controller, loop, type Operator, only, operator, type Result } from "../sdk/index.ts";
import { nodeLabel, pluginName } from "./driver.ts";
import { nodeDigest } from "./provision/request.ts";
import { VolumeError } from "./volume-error.ts";

/** Where one node keeps its volumes. Every operation can be repeated. */
export interface Disks {
  /** Makes the volume unless it is there, and gives its size. */
  create(id: string, sizeBytes: number, claim: string): Promise<number>;
  sizeOf(id: string): Promise<number | undefined>;
  erase(id: string): Promise<void>;
}

/** A node's whole part in provisioning: makes its disks match the LocalVolume, and says what it found. */
export async function carryOut(volume: LocalVolume, disks: Disks): Promise<Result<typeof LocalVolume>> {
  const { metadata, spec, status } = volume;
  const erasing = spec.stage === "Erasing";
  try {
    if (erasing) {
      await disks.erase(metadata.name);
      return { conditions: { Ready: null, Erased: { status: true, reason: "Erased" } } };
    }
    // An empty volume in place of a lost one would pass for a database with no rows.
    const isNew = spec.stage === "Requested" && status?.capacityBytes === undefined;
    const capacityBytes = isNew
      ? await disks.create(metadata.name, spec.sizeBytes, `${spec.claim.namespace}/${spec.claim.name}`)
      : await disks.sizeOf(metadata.name);
    if (capacityBytes === undefined) throw new VolumeError("Missing", "the node no longer has this volume's file");
    return { status: { capacityBytes }, conditions: { Ready: { status: true, reason: "Present" } }, again: "5m" };
  } catch (error) {
    const reason = error instanceof VolumeError ? error.problem : "Failed";
    const failure = { status: false, reason, message: messageOf(error) };
    // An erasure mostly waits for the kubelet, which unmounts a moment after the pod has gone.
    return erasing
      ? { conditions: { Erased: failure }, again: "2s" }
      : { conditions: { Ready: failure }, again: "30s" };
  }
}

/** Runs in the plugin. `found` names the volumes that were on the disk when it started. */
export function nodeOperator(nodeName: string, disks: Disks, found: readonly string[] = []): Operator {
  const OwnVolume = only(LocalVolume, { selector: { matchLabels: { [nodeLabel]: nodeDigest(nodeName) } } });
  const unchecked = [...found];
  const volumes = controller(OwnVolume, {
    filter: ({ spec }) => spec.nodeName === nodeName,
    whileDeleting: true,
    reconcile: (volume) => carryOut(volume, disks),
  });
  const strays = loop("strays", {
    reads: [OwnVolume],
    run({ get, log }) {
      for (const volume of unchecked.splice(0).filter((name) => !get(OwnVolume, name))) {
        log.warn({ volume }, "no LocalVolume names this volume; it is kept until its folder is removed by hand");
      }
    },
  });
  return operator(pluginName, [volumes, strays], { election: false, serves: [] });
}

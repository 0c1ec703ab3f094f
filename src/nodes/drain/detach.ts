import type { NodeClaim } from "../../kinds/node-claim.ts";
import { type Node, PersistentVolumeClaim } from "../../kube/generated/core.ts";
import { VolumeAttachment } from "../../kube/generated/storage.ts";
import { hasEnded } from "../../kube/pod.ts";
import { trueCondition } from "../../sdk/index.ts";
import type { DrainContext } from "./drain.ts";
import { holdsOn } from "./holds.ts";

/**
 * The volumes that a drained node has still to let go of. A disk that is attached when its machine ends takes minutes to
 * come free. Those of pods that stay to the end, and those of a node that is down, would be waited for in vain.
 */
export function attachedTo(claim: NodeClaim, node: Node, context: DrainContext): string[] {
  if (!trueCondition(node, "Ready")) return [];
  const { pods, discarded } = holdsOn(claim, node, context);
  const inUse = new Set(
    pods
      .filter((pod) => !hasEnded(pod))
      .flatMap(({ metadata, spec }) =>
        (spec?.volumes ?? []).flatMap(({ name, persistentVolumeClaim, ephemeral }) => {
          const claimName = ephemeral ? `${metadata.name}-${name}` : persistentVolumeClaim?.claimName;
          return (
            (claimName && context.get(PersistentVolumeClaim, claimName, metadata.namespace)?.spec?.volumeName) || []
          );
        }),
      ),
  );
  const attached = context
    .list(VolumeAttachment, { fields: { "spec.nodeName": node.metadata.name } })
    .flatMap(({ spec: { source } }) => source.persistentVolumeName ?? [])
    .filter((name) => !inUse.has(name));
  return [...attached.map((name) => `PersistentVolume/${name}`), ...discarded.flatMap(({ object }) => object ?? [])];
}

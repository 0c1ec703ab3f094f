import { LocalVolume } from "../../kinds/local-volume.ts";
import { Node, PersistentVolume, PersistentVolumeClaim } from "../../kube/generated/core.ts";
import { type Context, controller, type KubeObject, only, type Stored, trueCondition } from "../../sdk/index.ts";
import { handBack } from "./claims.ts";
import { nextStep, type Step } from "./next-step.ts";
import { persistentVolumeFor, reclaimFinalizer } from "./persistent-volume.ts";

type Written = typeof LocalVolume | typeof PersistentVolume | typeof PersistentVolumeClaim;

/** Takes a LocalVolume from its request to its erasure, one write a run. Each write brings the next run. */
export const volumes = controller(LocalVolume, {
  reads: [Node],
  writes: [
    only(LocalVolume, { verbs: ["patch", "delete"] }),
    only(PersistentVolume, { verbs: ["create", "patch", "delete"] }),
    only(PersistentVolumeClaim, { verbs: ["patch"] }),
  ],
  whileDeleting: true,
  async reconcile(volume, context) {
    const { claim, nodeName } = volume.spec;
    const step = nextStep({
      volume,
      persistentVolume: context.get(PersistentVolume, volume.metadata.name),
      claim: context.get(PersistentVolumeClaim, claim.name, claim.namespace),
      nodeExists: context.get(Node, nodeName) !== undefined,
      nowMs: Date.now(),
    });
    if (step.do === "wait") return { again: step.atMostMs };
    await perform(step, volume, context);
  },
});

const released = ({ metadata }: KubeObject) => ({
  metadata: { finalizers: metadata.finalizers?.filter((finalizer) => finalizer !== reclaimFinalizer) },
});

async function perform(
  step: Exclude<Step, { do: "wait" }>,
  volume: Stored<LocalVolume>,
  context: Context<never, Written>,
): Promise<unknown> {
  const { create, patch, remove, event, log } = context;
  const { claim, nodeName } = volume.spec;
  switch (step.do) {
    case "advance": {
      const erasingSince = step.to === "Erasing" ? new Date().toISOString() : undefined;
      await patch(LocalVolume, volume, { spec: { stage: step.to, erasingSince } });
      return log.info({ stage: step.to, node: nodeName, claim: `${claim.namespace}/${claim.name}` }, "advanced");
    }
    case "handBack":
      return handBack(step.claim, step.reason, context);
    case "createPersistentVolume": {
      await create(PersistentVolume, persistentVolumeFor(volume));
      const on = { apiVersion: PersistentVolumeClaim.apiVersion, kind: PersistentVolumeClaim.kind, metadata: claim };
      return event("ProvisioningSucceeded", `made volume ${volume.metadata.name} on node ${nodeName}`, { on });
    }
    case "deletePersistentVolume":
      return remove(PersistentVolume, step.of, { resourceVersion: step.of.metadata.resourceVersion });
    case "releasePersistentVolume":
      return patch(PersistentVolume, step.of, released(step.of));
    case "deleteRecord":
      if (!trueCondition(volume, "Erased")) {
        event("NodeGone", `node ${nodeName} is gone, so nothing was erased from its disk`, { warning: true });
      }
      return remove(LocalVolume, volume);
    case "releaseRecord":
      return patch(LocalVolume, volume, released(volume));
  }
}

import { LocalVolume } from "../../kinds/local-volume.ts";
import { nodeLabels } from "../../kinds/node-labels.ts";
import { Node, PersistentVolumeClaim } from "../../kube/generated/core.ts";
import { StorageClass } from "../../kube/generated/storage.ts";
import { type Context, controller, only, type Stored } from "../../sdk/index.ts";
import { driverName, nodeLabel } from "../driver.ts";
import { reclaimFinalizer } from "./persistent-volume.ts";
import {
  awaitsVolume,
  classNameOf,
  nodeDigest,
  readRequest,
  selectedNode,
  selectedNodeAnnotation,
  volumeName,
} from "./request.ts";

/** Asks the scheduler to choose a node for the claim again. */
export async function handBack(
  claim: Stored<PersistentVolumeClaim>,
  reason: string,
  { patch, event }: Pick<Context<never, typeof PersistentVolumeClaim>, "patch" | "event">,
): Promise<void> {
  await patch(PersistentVolumeClaim, claim, { metadata: { annotations: { [selectedNodeAnnotation]: null } } });
  event("ProvisioningFailed", `${reason}. The scheduler will choose a node again`, { warning: true, on: claim });
}

/** Turns a claim for which the scheduler has chosen a node into a LocalVolume on that node. */
export const claims = controller(PersistentVolumeClaim, {
  reads: [StorageClass, Node],
  writes: [only(LocalVolume, { verbs: ["create"] }), only(PersistentVolumeClaim, { verbs: ["patch"] })],
  filter: awaitsVolume,
  async reconcile(claim, context) {
    const { get, create, event } = context;
    const storageClass = get(StorageClass, classNameOf(claim) ?? "");
    if (storageClass?.provisioner !== driverName) return;
    const request = readRequest(claim, storageClass);
    // No other node would do better, so the claim keeps its node and the scheduler does not spin.
    if ("refusal" in request) return event("ProvisioningFailed", request.refusal, { warning: true });
    const nodeName = selectedNode(claim);
    if (!nodeName) return;

    const { namespace = "", name, uid } = claim.metadata;
    const refuse = (why: string) => handBack(claim, `node ${nodeName} ${why}`, context);
    const existing = get(LocalVolume, volumeName(uid, nodeName));
    if (existing) return existing.spec.stage === "Erasing" ? refuse("has yet to clear an earlier attempt") : undefined;
    const node = get(Node, nodeName);
    const hostname = node?.metadata.labels?.[nodeLabels.hostname];
    if (!hostname) return refuse(node ? `lacks the label ${nodeLabels.hostname}` : "is gone");
    await create(LocalVolume, {
      metadata: {
        name: volumeName(uid, nodeName),
        labels: { [nodeLabel]: nodeDigest(nodeName) },
        finalizers: [reclaimFinalizer],
      },
      spec: {
        nodeName,
        sizeBytes: request.sizeBytes,
        claim: { namespace, name, uid },
        template: { ...request.template, hostname },
        stage: "Requested",
      },
    });
  },
});

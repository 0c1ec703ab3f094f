import { claimAnnotations } from "../../kinds/node-claim.ts";
import { disruptedTaint, nodeLabels } from "../../kinds/node-labels.ts";
import { Node, PersistentVolume, type PersistentVolumeClaim } from "../../kube/generated/core.ts";
import { StorageClass } from "../../kube/generated/storage.ts";
import { namesNode } from "../../kube/volume.ts";
import type { Context } from "../../sdk/index.ts";
import type { Instance } from "../controller/observed.ts";

export const siteKinds = [Node, PersistentVolume, StorageClass] as const;
export type SiteReader = Pick<Context<(typeof siteKinds)[number]>, "get" | "list">;

/** Where an instance is, and what kind of place that is. */
export interface Site {
  /** That of its pod, or else that of its local volume. */
  readonly node?: string | undefined;
  /** Its volume is on one node's disk, or will be. */
  readonly local: boolean;
  readonly spot: boolean;
  readonly cordoned: boolean;
  /** The node is being deleted, or is tainted to go. */
  readonly leaving: boolean;
  /** The taint with which another autoscaler drains the node. */
  readonly drainTaint?: string | undefined;
  /** When the node stopped being Ready. */
  readonly downSinceMs?: number | undefined;
}

/** How each cloud and autoscaler marks a spot node. */
export const spotLabels: Readonly<Record<string, string>> = {
  [nodeLabels.capacityType]: "spot",
  "eks.amazonaws.com/capacityType": "SPOT",
  "kubernetes.azure.com/scalesetpriority": "spot",
  "cloud.google.com/gke-spot": "true",
};

/** A cordon is not among them: people cordon nodes that they do not mean to drain. */
const drainTaints = new Set([
  disruptedTaint.key,
  "karpenter.sh/disruption",
  "ToBeDeletedByClusterAutoscaler",
  "cloud.google.com/impending-node-termination",
  "aws-node-termination-handler/spot-itn",
  "aws-node-termination-handler/asg-lifecycle-termination",
  "aws-node-termination-handler/scheduled-maintenance",
]);

/** Only a volume says for sure. These tell before there is one. */
const localProvisioners = new Set([
  "local.amarre.dev",
  "kubernetes.io/no-provisioner",
  "rancher.io/local-path",
  "topolvm.io",
  "openebs.io/local",
  "local.csi.openebs.io",
  "zfs.csi.openebs.io",
]);

export function siteOf({ claim, walClaim, pod }: Instance, reader: SiteReader): Site {
  const tie = [claim, walClaim].flatMap((each) => (each ? volumeSiteOf(each, reader) : [])).find(({ local }) => local);
  const name = pod?.spec?.nodeName ?? tie?.node;
  const node = name === undefined ? undefined : reader.get(Node, name);
  const { labels = {}, annotations = {}, deletionTimestamp } = node?.metadata ?? {};
  const taints = (node?.spec?.taints ?? []).map(({ key }) => key).filter((key) => drainTaints.has(key));
  // Amarre taints a node before it has made up its mind, and then asks with a Handover.
  const isOurs = annotations[claimAnnotations.hourlyPrice] !== undefined;
  const unready = node?.status?.conditions?.find(({ type, status }) => type === "Ready" && status !== "True");
  return {
    node: name,
    local: tie !== undefined,
    spot: Object.entries(spotLabels).some(([key, value]) => labels[key] === value),
    cordoned: node?.spec?.unschedulable === true,
    leaving: taints.length > 0 || deletionTimestamp !== undefined,
    drainTaint: taints.find((key) => !(isOurs && key === disruptedTaint.key)),
    downSinceMs: unready?.lastTransitionTime ? Date.parse(unready.lastTransitionTime) : undefined,
  };
}

/** Whether a claim ties its pod to one node, and to which. */
export function volumeSiteOf(claim: PersistentVolumeClaim, { get, list }: SiteReader): Pick<Site, "local" | "node"> {
  const { volumeName, storageClassName } = claim.spec ?? {};
  const volume = volumeName ? get(PersistentVolume, volumeName) : undefined;
  const selected = claim.metadata.annotations?.["volume.kubernetes.io/selected-node"];
  if (!volume) {
    const storageClass = storageClassName ? get(StorageClass, storageClassName) : undefined;
    const local = localProvisioners.has(storageClass?.provisioner ?? "");
    return { local, node: local ? selected : undefined };
  }
  const ties = (volume.spec?.nodeAffinity?.required?.nodeSelectorTerms ?? []).map(
    ({ matchExpressions = [], matchFields = [] }) => [...matchExpressions, ...matchFields].find(namesNode),
  );
  const [tie] = ties;
  const [value] = tie?.values ?? [];
  if (!tie || value === undefined || ties.includes(undefined)) return { local: false };
  const [labelled] = tie.key === "metadata.name" ? [] : list(Node, { labels: { [tie.key]: value } });
  return { local: true, node: labelled?.metadata.name ?? selected ?? value };
}

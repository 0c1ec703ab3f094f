import { clusterLabels } from "../../kinds/cluster-names.ts";
import { claimAnnotations, NodeClaim } from "../../kinds/node-claim.ts";
import { type Client, ignoreNotFound } from "../../kube/client.ts";
import { Node, PersistentVolume, type Pod } from "../../kube/generated/core.ts";
import { keyOf } from "../../kube/kind.ts";
import { namesNode } from "../../kube/volume.ts";
import { conditionOf, type Instance } from "./observed.ts";

/** Longer than a node autoscaler takes to close a batch and ask for a node. */
export const patienceMs = 20_000;
/** Time for the scheduler to try a pod again once a node has opened. */
const openingMs = 30_000;

/** For how long the scheduler has found no node for the pod, if that is so. */
export function unschedulableMs(pod: Pod | undefined, now: Date): number | undefined {
  const scheduled = conditionOf(pod, "PodScheduled");
  if (pod?.spec?.nodeName || scheduled?.reason !== "Unschedulable") return undefined;
  return now.getTime() - Date.parse(scheduled.lastTransitionTime ?? pod?.metadata.creationTimestamp ?? "");
}

/** Finds out why instances have long been without a node. A volume is given up on the API server's word, not a cache's. */
export async function withPlacement(instances: readonly Instance[], client: Client, now: Date): Promise<Instance[]> {
  const anyPlaced = instances.some(({ pod }) => pod?.spec?.nodeName);
  return Promise.all(
    instances.map(async (instance) => {
      const { pod, claim, walClaim } = instance;
      if (!pod || (unschedulableMs(pod, now) ?? 0) < patienceMs) return instance;
      const volume = claim.spec?.volumeName;
      for (const name of [volume, walClaim?.spec?.volumeName]) {
        if (name && (await isStranded(client, name))) return { ...instance, doomed: true };
      }
      const beingProvisioned = !volume && claim.metadata.annotations?.["volume.kubernetes.io/selected-node"];
      if (!anyPlaced || beingProvisioned || !pod.metadata.labels?.[clusterLabels.keptApart]) return instance;
      const nodeClaims = (await client.list(NodeClaim).catch(ignoreNotFound)) ?? [];
      return { ...instance, mustShare: !nodeClaims.some((nodeClaim) => mayBeFor(nodeClaim, pod, now)) };
    }),
  );
}

/** Whether a node is on its way that the pod may land on. */
export function mayBeFor({ metadata, status }: NodeClaim, pod: Pod, now: Date): boolean {
  if (metadata.deletionTimestamp) return false;
  const planned = metadata.annotations?.[claimAnnotations.plannedPods];
  if (planned !== undefined) return planned.includes(JSON.stringify(keyOf(pod.metadata)));
  const opened = status?.conditions?.find(({ type, status }) => type === "Initialized" && status === "True");
  return !opened || now.getTime() - Date.parse(opened.lastTransitionTime) < openingMs;
}

/** Whether the volume is on the disk of one node, and that node has left the cluster. */
async function isStranded(client: Client, name: string): Promise<boolean> {
  const terms = (await client.get(PersistentVolume, { name }))?.spec?.nodeAffinity?.required?.nodeSelectorTerms ?? [];
  for (const { matchExpressions } of terms) {
    const tie = matchExpressions?.find(namesNode);
    if (!tie || (await client.list(Node, { labelSelector: `${tie.key} in (${tie.values?.join()})` })).length > 0)
      return false;
  }
  return terms.length > 0;
}

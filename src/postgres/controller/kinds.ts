import type { Cluster } from "../../kinds/cluster.ts";
import { clusterLabels } from "../../kinds/cluster-names.ts";
import { catalogKinds } from "../../kinds/image-catalog.ts";
import { ConfigMap, PersistentVolumeClaim, Pod, Secret, Service, ServiceAccount } from "../../kube/generated/core.ts";
import { PodDisruptionBudget } from "../../kube/generated/policy.ts";
import { Role, RoleBinding } from "../../kube/generated/rbac.ts";
import { type Context, Handover, type Kind, type KubeObject, only, type Stored } from "../../sdk/index.ts";
import { backupKinds } from "../backup/control/sources.ts";
import { siteKinds } from "../handover/sites.ts";

export const ours = { matchExpressions: [{ key: clusterLabels.cluster, operator: "Exists" }] };
export const kept = <K extends Kind>(kind: K): K => only(kind, { selector: ours, verbs: ["create", "patch"] });
const removable = <K extends Kind>(kind: K): K => only(kind, { selector: ours, verbs: ["create", "patch", "delete"] });

/** Only objects with our label are cached, so the operator's memory does not grow with the cluster's other work. */
export const ownedKinds = [
  removable(Pod),
  removable(PersistentVolumeClaim),
  removable(PodDisruptionBudget),
  kept(ConfigMap),
  kept(Secret),
  removable(Service),
  kept(ServiceAccount),
  kept(Role),
  kept(RoleBinding),
] as const;

export const readKinds = [Handover, ...siteKinds, ...catalogKinds, ...backupKinds] as const;

export type OwnedKind = (typeof ownedKinds)[number];
export type ClusterContext = Context<typeof Cluster | (typeof readKinds)[number], never, OwnedKind>;

export function isOwnedBy(cluster: Stored<Cluster>, { metadata }: KubeObject): boolean {
  return metadata.ownerReferences?.some(({ uid, controller }) => controller && uid === cluster.metadata.uid) ?? false;
}

export function ownedObjects<K extends OwnedKind>(cluster: Stored<Cluster>, kind: K, { list }: ClusterContext) {
  const labels = { [clusterLabels.cluster]: cluster.metadata.name };
  return list(kind, { labels }).filter((object) => isOwnedBy(cluster, object));
}

/** Looks past the cache before it says that there is none, and refuses an object that is somebody else's. */
export async function findOwned<K extends OwnedKind>(
  cluster: Stored<Cluster>,
  kind: K,
  name: string,
  context: ClusterContext,
) {
  const object = context.get(kind, name) ?? (await context.fetch(kind, name));
  if (!object || isOwnedBy(cluster, object)) return object;
  throw new Error(`${kind.kind} ${name} exists and was not made for this Cluster; it is left untouched`);
}

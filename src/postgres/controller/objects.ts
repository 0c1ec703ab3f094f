import type { Cluster } from "../../kinds/cluster.ts";
import { bootstrapInputs } from "../../kinds/cluster-bootstrap.ts";
import { clusterLabels, clusterNames } from "../../kinds/cluster-names.ts";
import { clusterShape, instanceSelector } from "../../kinds/cluster-shape.ts";
import { snapshotGroup } from "../../kinds/volume-snapshot.ts";
import type { PersistentVolumeClaim, PersistentVolumeClaimSpec, ServiceAccount } from "../../kube/generated/core.ts";
import type { PodDisruptionBudget } from "../../kube/generated/policy.ts";
import type { Role, RoleBinding } from "../../kube/generated/rbac.ts";
import type { DraftOf } from "../../kube/kind.ts";
import { toUnits } from "../../kube/quantity.ts";
import type { Labels } from "../../kube/selector.ts";
import { queriesSecretOf } from "../metrics/query.ts";
import { monitoringOf } from "../metrics/settings.ts";
import { inheritedBy } from "./inherited-metadata.ts";

export function metadataFor(cluster: Cluster, name: string, labels: Labels = {}, annotations: Labels = {}) {
  const inherited = inheritedBy(cluster);
  const ours = { [clusterLabels.cluster]: cluster.metadata.name };
  return {
    name,
    namespace: cluster.metadata.namespace,
    labels: { "app.kubernetes.io/managed-by": "amarre", ...inherited.labels, ...labels, ...ours },
    annotations: { ...inherited.annotations, ...annotations },
  };
}

export function budgetOf(cluster: Cluster, minAvailable: number): DraftOf<typeof PodDisruptionBudget> {
  const { metadata } = cluster;
  return {
    metadata: metadataFor(cluster, metadata.name),
    spec: { minAvailable, selector: { matchLabels: instanceSelector(metadata.name) } },
  };
}

export function serviceAccountOf(cluster: Cluster): DraftOf<typeof ServiceAccount> {
  const { labels, annotations } = cluster.spec.serviceAccountTemplate?.metadata ?? {};
  return { metadata: metadataFor(cluster, cluster.metadata.name, labels, annotations) };
}

export function serviceAccountNameOf({ metadata, spec }: Cluster): string {
  return spec.serviceAccountName ?? metadata.name;
}

/** The agents reach their Cluster's record and its pods, by name. Their Secrets have a Role of their own. */
export function roleOf(
  cluster: Cluster,
  podNames: readonly string[],
  secrets: readonly string[],
): DraftOf<typeof Role> {
  const rule = (resource: string, resourceNames: readonly string[], verbs: readonly string[]) => ({
    apiGroups: [""],
    resources: [resource],
    resourceNames,
    verbs,
  });
  const inputs = cluster.status?.systemID ? undefined : bootstrapInputs(cluster);
  return {
    metadata: metadataFor(cluster, cluster.metadata.name),
    rules: [
      rule("configmaps", [clusterNames(cluster.metadata.name).authority], ["get", "list", "watch", "patch"]),
      ...(monitoringOf(cluster)?.custom ? [rule("secrets", [queriesSecretOf(cluster.metadata.name)], ["get"])] : []),
      // A rule with no names would match every pod.
      ...(podNames.length > 0 ? [rule("pods", podNames, ["get", "patch"])] : []),
      ...(secrets.length > 0 ? [rule("secrets", secrets, ["get"])] : []),
      ...(inputs?.secrets.length ? [rule("secrets", inputs.secrets, ["get"])] : []),
      ...(inputs?.configMaps.length ? [rule("configmaps", inputs.configMaps, ["get"])] : []),
    ],
  };
}

export function roleBindingOf(cluster: Cluster): DraftOf<typeof RoleBinding> {
  const { name, namespace } = cluster.metadata;
  return {
    metadata: metadataFor(cluster, name),
    roleRef: { apiGroup: "rbac.authorization.k8s.io", kind: "Role", name },
    subjects: [{ kind: "ServiceAccount", name: serviceAccountNameOf(cluster), namespace }],
  };
}

/** A claim's spec, as large as those of the other instances have grown, and filled from a snapshot if one is named. */
export function filled(
  spec: PersistentVolumeClaimSpec,
  bytes: number,
  snapshot: string | undefined,
): PersistentVolumeClaimSpec {
  const grown = bytes > toUnits(spec.resources?.requests?.storage ?? 0);
  return {
    ...spec,
    resources: { ...spec.resources, ...(grown && { requests: { storage: String(bytes) } }) },
    dataSource: snapshot ? { apiGroup: snapshotGroup, kind: "VolumeSnapshot", name: snapshot } : undefined,
  };
}

export function claimOf(
  cluster: Cluster,
  serial: number,
  bytes: number,
  snapshot?: string,
): DraftOf<typeof PersistentVolumeClaim> {
  const name = clusterNames(cluster.metadata.name).instance(serial);
  return {
    metadata: metadataFor(cluster, name, { [clusterLabels.instanceName]: name, [clusterLabels.pvcRole]: "PG_DATA" }),
    spec: filled(clusterShape(cluster).claim, bytes, snapshot),
  };
}

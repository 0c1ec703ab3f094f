import type { Cluster } from "../../kinds/cluster.ts";
import { clusterLabels, clusterNames } from "../../kinds/cluster-names.ts";
import { clusterShape, instanceSelector } from "../../kinds/cluster-shape.ts";
import type { PersistentVolumeClaim, Service, ServiceAccount } from "../../kube/generated/core.ts";
import type { PodDisruptionBudget } from "../../kube/generated/policy.ts";
import type { Role, RoleBinding } from "../../kube/generated/rbac.ts";
import type { DraftOf } from "../../kube/kind.ts";
import type { Labels } from "../../kube/selector.ts";
import { podLayout } from "../agent-environment.ts";
import { queriesSecretOf } from "../metrics/query.ts";
import { monitoringOf } from "../metrics/settings.ts";

export function metadataFor({ metadata }: Cluster, name: string, labels: Labels = {}) {
  const ours = { [clusterLabels.cluster]: metadata.name, "app.kubernetes.io/managed-by": "amarre" };
  return { name, namespace: metadata.namespace, labels: { ...ours, ...labels } };
}

export function servicesOf(cluster: Cluster): DraftOf<typeof Service>[] {
  const names = clusterNames(cluster.metadata.name);
  const service = (name: string, selector: Labels = {}): DraftOf<typeof Service> => ({
    metadata: metadataFor(cluster, name),
    spec: {
      selector: { ...instanceSelector(cluster.metadata.name), ...selector },
      ports: [{ name: "postgres", protocol: "TCP", port: podLayout.port, targetPort: podLayout.port }],
    },
  });
  return [
    service(names.readWrite, { [clusterLabels.instanceRole]: "primary" }),
    service(names.readOnly, { [clusterLabels.instanceRole]: "replica" }),
    service(names.read),
  ];
}

export function budgetOf(cluster: Cluster, minAvailable: number): DraftOf<typeof PodDisruptionBudget> {
  const { metadata } = cluster;
  return {
    metadata: metadataFor(cluster, metadata.name),
    spec: { minAvailable, selector: { matchLabels: instanceSelector(metadata.name) } },
  };
}

export function serviceAccountOf(cluster: Cluster): DraftOf<typeof ServiceAccount> {
  return { metadata: metadataFor(cluster, cluster.metadata.name) };
}

/** The agents reach their Cluster's record and its pods, by name. Secrets come to them as files. */
export function roleOf(cluster: Cluster, podNames: readonly string[]): DraftOf<typeof Role> {
  const rule = (resource: string, resourceNames: readonly string[], verbs: readonly string[]) => ({
    apiGroups: [""],
    resources: [resource],
    resourceNames,
    verbs,
  });
  return {
    metadata: metadataFor(cluster, cluster.metadata.name),
    rules: [
      rule("configmaps", [clusterNames(cluster.metadata.name).authority], ["get", "list", "watch", "patch"]),
      ...(monitoringOf(cluster)?.custom ? [rule("secrets", [queriesSecretOf(cluster.metadata.name)], ["get"])] : []),
      // A rule with no names would match every pod.
      ...(podNames.length > 0 ? [rule("pods", podNames, ["get", "patch"])] : []),
    ],
  };
}

export function roleBindingOf(cluster: Cluster): DraftOf<typeof RoleBinding> {
  const { name, namespace } = cluster.metadata;
  return {
    metadata: metadataFor(cluster, name),
    roleRef: { apiGroup: "rbac.authorization.k8s.io", kind: "Role", name },
    subjects: [{ kind: "ServiceAccount", name, namespace }],
  };
}

export function claimOf(cluster: Cluster, serial: number): DraftOf<typeof PersistentVolumeClaim> {
  const name = clusterNames(cluster.metadata.name).instance(serial);
  return {
    metadata: metadataFor(cluster, name, { [clusterLabels.instanceName]: name, "cnpg.io/pvcRole": "PG_DATA" }),
    spec: clusterShape(cluster).claim,
  };
}

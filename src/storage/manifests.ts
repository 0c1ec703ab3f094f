import { LocalVolume } from "../kinds/local-volume.ts";
import { nodeLabels } from "../kinds/node-labels.ts";
import { bundleCommand, runtimeDirectory } from "../kinds/runtime-image.ts";
import { DaemonSet } from "../kube/generated/apps.ts";
import { type PodSpec, ServiceAccount } from "../kube/generated/core.ts";
import { ClusterRole, ClusterRoleBinding } from "../kube/generated/rbac.ts";
import { CSIDriver, StorageClass } from "../kube/generated/storage.ts";
import { type DraftOf, groupOf, type Kind, type KubeObject } from "../kube/kind.ts";
import { dataFolder, defaultClassName, driverName, kubeletFolder, nodeNameVariable } from "./driver.ts";

const name = "amarre-storage-node";
const namespace = "amarre-system";
const labels = { "app.kubernetes.io/name": name };

function manifest<K extends Kind>(kind: K, draft: DraftOf<K> & Pick<KubeObject, "metadata">): KubeObject {
  return { apiVersion: kind.apiVersion, kind: kind.kind, ...draft };
}

/** What the driver needs beside its operator: its registration, the default class and the plugin on every node. */
export function storageManifests(image: string): KubeObject[] {
  const apiGroups = [groupOf(LocalVolume.apiVersion)];
  return [
    manifest(CSIDriver, {
      metadata: { name: driverName },
      // No inline volumes: they would let any pod name any volume on its node.
      spec: { attachRequired: false, fsGroupPolicy: "File", volumeLifecycleModes: ["Persistent"] },
    }),
    manifest(StorageClass, {
      metadata: { name: defaultClassName, annotations: { "storageclass.kubernetes.io/is-default-class": "true" } },
      provisioner: driverName,
      reclaimPolicy: "Delete",
      volumeBindingMode: "WaitForFirstConsumer",
    }),
    manifest(ServiceAccount, { metadata: { name, namespace } }),
    manifest(ClusterRole, {
      metadata: { name },
      rules: [
        { apiGroups, resources: [LocalVolume.plural], verbs: ["list", "watch"] },
        { apiGroups, resources: [`${LocalVolume.plural}/status`], verbs: ["patch"] },
      ],
    }),
    manifest(ClusterRoleBinding, {
      metadata: { name },
      roleRef: { apiGroup: groupOf(ClusterRole.apiVersion), kind: ClusterRole.kind, name },
      subjects: [{ kind: ServiceAccount.kind, name, namespace }],
    }),
    manifest(DaemonSet, {
      metadata: { name, namespace, labels },
      spec: {
        selector: { matchLabels: labels },
        // Mounts outlive the plugin, so many can restart at once. Two on one node would share its folder.
        updateStrategy: { type: "RollingUpdate", rollingUpdate: { maxUnavailable: "25%", maxSurge: 0 } },
        template: { metadata: { labels }, spec: pluginPod(image) },
      },
    }),
  ];
}

function pluginPod(image: string): PodSpec {
  return {
    serviceAccountName: name,
    priorityClassName: "system-node-critical",
    nodeSelector: { [nodeLabels.os]: "linux" },
    tolerations: [{ operator: "Exists" }],
    enableServiceLinks: false,
    containers: [
      {
        name: "plugin",
        image,
        imagePullPolicy: "IfNotPresent",
        command: bundleCommand("storage-node", runtimeDirectory, ["--max-semi-space-size=1"]),
        env: [{ name: nodeNameVariable, valueFrom: { fieldRef: { fieldPath: "spec.nodeName" } } }],
        resources: { requests: { cpu: "10m", memory: "48Mi" } },
        securityContext: { privileged: true, runAsUser: 0, runAsGroup: 0 },
        // The default path would leave a file in the node's /dev.
        terminationMessagePath: "/termination-log",
        terminationMessagePolicy: "FallbackToLogsOnError",
        volumeMounts: [
          { name: "kubelet", mountPath: kubeletFolder, mountPropagation: "Bidirectional" },
          { name: "data", mountPath: dataFolder },
          // A container's own /dev lacks the loop devices that are made after it starts.
          { name: "devices", mountPath: "/dev" },
        ],
      },
    ],
    volumes: [
      { name: "kubelet", hostPath: { path: kubeletFolder, type: "Directory" } },
      { name: "data", hostPath: { path: dataFolder, type: "DirectoryOrCreate" } },
      { name: "devices", hostPath: { path: "/dev", type: "Directory" } },
    ],
  };
}

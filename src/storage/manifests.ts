import { nodeLabels } from "../kinds/node-labels.ts";
import { bundleCommand, runtimeDirectory } from "../kinds/runtime-image.ts";
import { DaemonSet } from "../kube/generated/apps.ts";
import type { PodSpec } from "../kube/generated/core.ts";
import { CSIDriver, StorageClass } from "../kube/generated/storage.ts";
import { type DraftOf, type Kind, type KubeObject, permissions } from "../sdk/index.ts";
import {
  dataFolder,
  defaultClassName,
  driverName,
  kubeletFolder,
  pluginName as name,
  nodeNameVariable,
} from "./driver.ts";
import { type Disks, nodeOperator } from "./node-operator.ts";

const namespace = "amarre-system";
const labels = { "app.kubernetes.io/name": name };

/** The plugin's rights come from its declaration, which is the same for every node and is not run here. */
const notRun = () => Promise.reject(new Error("this operator only describes the plugin"));
const noDisks: Disks = { create: notRun, sizeOf: notRun, erase: notRun };

function manifest<K extends Kind>(kind: K, draft: DraftOf<K> & Pick<KubeObject, "metadata">): KubeObject {
  return { apiVersion: kind.apiVersion, kind: kind.kind, ...draft };
}

/** What the driver needs beside its operator: its registration, the default class and the plugin on every node. */
export function storageManifests(image: string): KubeObject[] {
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
    ...permissions(nodeOperator("", noDisks), namespace),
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

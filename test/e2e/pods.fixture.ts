import { systemTaint } from "../../src/kinds/node-labels.ts";
import type { Container, PodSpec } from "../../src/kube/generated/core.ts";
import { systemNodeName } from "../../src/lab/machine-server.ts";

/** A pod that serves its files on port 80, unless `container` says otherwise. */
export function busyboxPod(name: string, container: Partial<Container> = {}, spec: Partial<PodSpec> = {}) {
  const containers = [{ name, image: "busybox", command: ["tini", "--", "httpd", "-f", "-h", "/"], ...container }];
  return { apiVersion: "v1", kind: "Pod", metadata: { name, labels: { app: name } }, spec: { containers, ...spec } };
}

/** For a pod that should not wait for a node to be launched. */
export const onSystemNode: Partial<PodSpec> = {
  tolerations: [systemTaint],
  nodeSelector: { "kubernetes.io/hostname": systemNodeName },
};

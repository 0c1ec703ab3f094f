/** `amarre/testing`: test an operator against a real API server. It needs Linux, but no root. */
import type { Client } from "../kube/client.ts";
import { startTestPlane } from "./control-plane.ts";

export { type EventuallyOptions, eventually } from "./eventually.ts";
export { type RunningOperator, startOperator } from "./operator.ts";

export interface TestControlPlane {
  /** The path of an administrator's kubeconfig. */
  readonly kubeconfig: string;
  /** Connected as that administrator. */
  readonly client: Client;
  /** Kills the API server, as a crash would. The objects stay. */
  stopApiServer(): Promise<void>;
  /** Starts it again on the same port, and resolves once it is ready. */
  startApiServer(): Promise<void>;
  /** Ends the servers and removes their files. */
  stop(): Promise<void>;
}

/**
 * Starts etcd, the API server and the controller manager on loopback, downloading them the first time. Owned objects
 * are collected and Deployments make pods, but there is no scheduler and no node.
 */
export async function startControlPlane(): Promise<TestControlPlane> {
  const { plane: _, ...offered } = await startTestPlane();
  return offered;
}

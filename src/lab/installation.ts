import { Client } from "../kube/client.ts";
import { Node } from "../kube/generated/core.ts";
import type { Home } from "./home.ts";
import { systemNodeName } from "./machine-server.ts";
import { isReadySince } from "./node/registration.ts";
import type { Ready } from "./state.ts";
import { waitFor } from "./wait.ts";

export interface Installation extends Ready {
  /** Amarre's. Simulated nodes run none. */
  readonly image: string | undefined;
  onProgress(message: string): void;
  /** Throws once the cluster has stopped. */
  checkAlive(): Promise<void>;
}

export async function installAmarre(home: Home, { image, startedMs, onProgress, checkAlive }: Installation) {
  const client = await Client.connect({ kubeconfig: home.kubeconfig });
  if (!image) return;
  await waitFor("the system node to be Ready", async () => {
    await checkAlive();
    return isReadySince(await client.get(Node, { name: systemNodeName }), startedMs);
  });
  onProgress(`Amarre's image is ${image}`);
}

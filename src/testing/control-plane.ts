import { rmSync } from "node:fs";
import { mkdtemp } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { type ControlPlane, type ServerOptions, startServers } from "../control-plane/servers.ts";
import { Client } from "../kube/client.ts";

export interface TestPlane {
  readonly plane: ControlPlane;
  readonly kubeconfig: string;
  readonly client: Client;
  stopApiServer(): Promise<void>;
  startApiServer(): Promise<void>;
  stop(): Promise<void>;
}

/** A control plane in a temporary folder, which goes when it stops or this process exits. */
export async function startTestPlane(options: Omit<ServerOptions, "stateDir"> = {}): Promise<TestPlane> {
  const stateDir = await mkdtemp(join(tmpdir(), "amarre-control-plane-"));
  function removeState(): void {
    process.off("exit", removeState);
    rmSync(stateDir, { recursive: true, force: true, maxRetries: 3 });
  }
  process.on("exit", removeState);
  const report = (message: string): void => void process.stderr.write(`amarre: ${message}\n`);
  // A failed start keeps the folder, since the error points at a log in it.
  const plane = await startServers({
    stateDir,
    onProgress: report,
    onExit: (error) => report(error.message),
    ...options,
  }).catch((error: unknown) => {
    process.off("exit", removeState);
    throw error;
  });
  const client = await Client.connect({ kubeconfig: plane.kubeconfig });
  return {
    plane,
    client,
    kubeconfig: plane.kubeconfig,
    stopApiServer: plane.stopApiServer,
    startApiServer: plane.startApiServer,
    async stop() {
      client.close();
      await plane.stop();
      removeState();
    },
  };
}

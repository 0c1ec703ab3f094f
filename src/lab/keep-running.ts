import { setTimeout as sleep } from "node:timers/promises";
import { type ChildOptions, startChild } from "../control-plane/child.ts";
import { type ControlPlane, type ServerOptions, startServers } from "../control-plane/servers.ts";
import { messageOf } from "../kube/errors.ts";

/** The supervisor's output is its log. */
export function log(message: string): void {
  console.error(`${new Date().toISOString()} ${message}`);
}

/** Tries until it works, with pauses that grow from 1 s to 30 s. */
export async function persist(what: string, attempt: () => Promise<unknown>): Promise<void> {
  for (let pauseMs = 1_000; ; pauseMs = Math.min(2 * pauseMs, 30_000)) {
    await sleep(pauseMs);
    try {
      return void (await attempt());
    } catch (error) {
      log(`could not ${what}: ${messageOf(error)}`);
    }
  }
}

/** Starts a program, and starts it again whenever it ends. Resolves with its first run. */
export function keepChild(options: Omit<ChildOptions, "onExit">): ReturnType<typeof startChild> {
  return startChild({
    ...options,
    onExit(error) {
      log(error.message);
      void persist(`restart ${options.name}`, () => keepChild(options));
    },
  });
}

/** Starts the control plane. When one of its servers ends, all start again on the same data and port. */
export async function keepServers(options: Omit<ServerOptions, "onExit"> & { port: number }): Promise<ControlPlane> {
  let { kubernetesVersion } = options;
  let plane = await start();

  async function start(): Promise<ControlPlane> {
    let onExit: (error: Error) => void = () => undefined;
    const crashed = new Promise<Error>((resolve) => {
      onExit = resolve;
    });
    const started = await startServers({ ...options, kubernetesVersion, onExit });
    void crashed.then(async (error) => {
      log(error.message);
      await started.stop();
      await persist("restart the control plane", async () => {
        plane = await start();
      });
    });
    return started;
  }

  return {
    ...plane,
    upgrade(version) {
      kubernetesVersion = version;
      return plane.upgrade(version);
    },
  };
}

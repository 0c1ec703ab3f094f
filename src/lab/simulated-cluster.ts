import { Client } from "../kube/client.ts";
import type { Home } from "./home.ts";
import { keepServers } from "./keep-running.ts";
import { serveMachines, writeUserKubeconfig } from "./services.ts";
import { simulatedGraceSeconds, simulatedMachines } from "./simulated/machines.ts";
import type { MachineApiAccess } from "./state.ts";

/** Runs on the host's loopback, as whoever started it. */
export async function serveSimulatedCluster(home: Home, port: number): Promise<MachineApiAccess> {
  const folders = { stateDir: home.controlPlane, logDir: home.logs };
  const plane = await keepServers({ ...folders, port, scheduler: true, nodeGraceSeconds: simulatedGraceSeconds });
  await writeUserKubeconfig(home, plane, port);
  const client = await Client.connect({ kubeconfig: plane.kubeconfig });
  const forEver = new AbortController().signal;
  return serveMachines(home, plane, simulatedMachines(client, forEver), { host: "127.0.0.1", port: 0 });
}

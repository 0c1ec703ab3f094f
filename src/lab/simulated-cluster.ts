import { installManifests } from "../install/manifests.ts";
import { Client } from "../kube/client.ts";
import { Deployment } from "../kube/generated/apps.ts";
import { isKind } from "../kube/kind.ts";
import { untilAdmitting } from "../sdk/admission/configuration.ts";
import { install } from "../sdk/index.ts";
import type { Home } from "./home.ts";
import { runOnHost } from "./host-operators.ts";
import { amarreRepository } from "./images/built-in.ts";
import { keepServers } from "./keep-running.ts";
import { currentOf } from "./releases.ts";
import { serveMachines, writeUserKubeconfig } from "./services.ts";
import { simulatedGraceSeconds, simulatedMachines } from "./simulated/machines.ts";
import { simulatedVolumes } from "./simulated/volumes.ts";
import type { ClusterState, MachineApiAccess } from "./state.ts";

/** Runs on the host's loopback, as whoever started it. */
export async function serveSimulatedCluster(home: Home, state: ClusterState, port: number): Promise<MachineApiAccess> {
  const folders = { stateDir: home.controlPlane, logDir: home.logs };
  const kubernetesVersion = currentOf(state.kubernetesVersions);
  const plane = await keepServers({
    ...folders,
    kubernetesVersion,
    port,
    scheduler: true,
    nodeGraceSeconds: simulatedGraceSeconds,
  });
  await writeUserKubeconfig(home, plane, port);
  const client = await Client.connect({ kubeconfig: plane.kubeconfig });
  const forEver = new AbortController().signal;
  const machines = simulatedMachines(client, forEver);
  const machineApi = await serveMachines(home, plane, machines, { host: "127.0.0.1", port: 0 });
  // Pods name an image, though none is pulled.
  const objects = installManifests({ image: `${amarreRepository}:simulated`, machineApi });
  const operators = objects.filter((object) => isKind(object, Deployment));
  await install(
    client,
    objects.filter((object) => !isKind(object, Deployment)),
  );
  void simulatedVolumes(client, forEver);
  await Promise.all(operators.map((deployment) => runOnHost(deployment, home, plane, client)));
  await untilAdmitting(client, objects);
  return machineApi;
}

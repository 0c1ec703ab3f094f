import { mkdir } from "node:fs/promises";
import { createServer } from "node:http";
import { createServer as createTcpServer, type Server } from "node:net";
import { join, relative } from "node:path";
import { findProgram } from "../control-plane/toolchain.ts";
import { systemTaint } from "../kinds/node-labels.ts";
import { Client } from "../kube/client.ts";
import { serveDns } from "./dns.ts";
import { egressSocket, egressTokenVariable, egressUser, proxyVariables } from "./egress.ts";
import { machineOf } from "./fleet.ts";
import { forward } from "./forward.ts";
import type { Home } from "./home.ts";
import { builderOnHost, imageProvider } from "./images/on-demand.ts";
import { registry } from "./images/registry.ts";
import { readShelf } from "./images/shelf.ts";
import { keepChild, keepServers } from "./keep-running.ts";
import { supervisorPath } from "./launch.ts";
import { systemNodeName } from "./machine-server.ts";
import { createBridge, gateway, ports, serviceRange } from "./network.ts";
import { realMachines } from "./node/real-machines.ts";
import { completeRegistration } from "./node/registration.ts";
import { serveObjectStore } from "./object-store.ts";
import { currentOf } from "./releases.ts";
import { keepToken } from "./secret.ts";
import { listen, serveMachines, writeUserKubeconfig } from "./services.ts";
import type { ClusterState, MachineApiAccess } from "./state.ts";
import { attachZonalDisks } from "./zonal-attachments.ts";

/** Runs in the supervisor's own namespaces. `hostSocket` listens on the host's loopback, for the API. */
export async function serveRealCluster(
  home: Home,
  { cgroups, egress, kubernetesVersions }: ClusterState,
  port: number,
  hostSocket: Server,
): Promise<MachineApiAccess> {
  forward(hostSocket, { host: gateway, port: ports.api });
  await createBridge();
  await mkdir(home.controlPlane, { recursive: true, mode: 0o700 });
  const provide = imageProvider(home, egress ? undefined : builderOnHost(home, { ...process.env }));
  const images = registry({ images: () => readShelf(home), standIns: !egress, provide });
  await listen(createServer(images), gateway, ports.registry);
  const proxyUrl = egress ? await serveEgress(home) : undefined;
  // The user's proxy cannot be reached from this network, and does not lead to it.
  for (const name of proxyVariables) delete process.env[name];

  const folders = { stateDir: home.controlPlane, logDir: home.logs };
  const network = { address: gateway, port: ports.api, serviceRange };
  const starting = keepServers({
    kubernetesVersion: currentOf(kubernetesVersions),
    ...folders,
    ...network,
    realKubelets: true,
    scheduler: true,
  });
  const connecting = starting.then(({ kubeconfig }) => Client.connect({ kubeconfig }));
  const [plane, client, machines] = await Promise.all([
    starting,
    connecting,
    realMachines({
      home,
      cgroup: cgroups,
      plane: starting,
      proxyUrl,
      kubernetesVersions,
      onBoot: (machine, signal) => void connecting.then((client) => completeRegistration(client, machine, signal)),
    }),
  ]);
  await writeUserKubeconfig(home, plane, port);
  void attachZonalDisks(client, new AbortController().signal);
  const system = { labels: {}, taints: [systemTaint], capacity: {}, allocatable: {}, tags: {} };
  const [machineApi] = await Promise.all([
    machines
      .start(machineOf(systemNodeName, system))
      .then(() => serveMachines(home, plane, machines, { host: gateway, port: ports.machineApi })),
    serveDns(home, plane, client),
    serveObjectStore(home, client),
  ]);
  return machineApi;
}

/** Returns the proxy's URL as the nodes see it. */
async function serveEgress(home: Home): Promise<string> {
  const token = await keepToken(join(home.controlPlane, "egress.json"));
  await keepChild({
    name: "the egress proxy",
    program: await findProgram("nsenter"),
    args: ["--net=/proc/1/ns/net", process.execPath, supervisorPath(), "egress"],
    env: {
      ...Object.fromEntries(proxyVariables.map((name) => [name, process.env[name]])),
      [egressTokenVariable]: token,
    },
    cwd: home.controlPlane,
    logFile: join(home.logs, "egress.log"),
  });
  const server = createTcpServer();
  // The supervisor runs in the cluster's folder.
  forward(server, { path: join(relative(home.cluster, home.controlPlane), egressSocket) });
  await listen(server, gateway, ports.egress);
  return `http://${egressUser}:${token}@${gateway}:${ports.egress}`;
}

import packageJson from "../../../package.json" with { type: "json" };
import { messageOf } from "../../kube/errors.ts";
import { Client, run } from "../../sdk/index.ts";
import { createLogger } from "../../sdk/log.ts";
import { startPlugin } from "../../storage/csi/plugin.ts";
import { Mounts } from "../../storage/disk/mounts.ts";
import { NodeDisks } from "../../storage/disk/node-disks.ts";
import { runProgram } from "../../storage/disk/program.ts";
import { DiskStore } from "../../storage/disk/store.ts";
import { Workshop } from "../../storage/disk/workshop.ts";
import {
  dataFolder,
  driverName,
  keeperVariable,
  kubeletFolder,
  nodeNameVariable,
  pluginName,
  zonalDriverName,
  zonalFolder,
} from "../../storage/driver.ts";
import { nodeOperator } from "../../storage/node/operator.ts";

const log = createLogger(pluginName);
const warn = (message: string): void => log.warn(message);
const stopping = new AbortController();
for (const name of ["SIGTERM", "SIGINT"]) process.once(name, () => stopping.abort());

function onRegistration(failure: string | undefined): void {
  if (failure === undefined) {
    log.info("registered with the kubelet");
    return;
  }
  // Not every kubelet tries a failed plugin again, but each tries a new socket.
  log.error({ error: failure }, "the kubelet did not register the driver; restarting");
  process.exitCode = 1;
  stopping.abort();
}

try {
  const nodeName = process.env[nodeNameVariable];
  if (!nodeName) throw new Error(`${nodeNameVariable} is not set; it must name the node that this plugin serves`);
  const workshop = await Workshop.open(kubeletFolder, runProgram);
  const keeper = process.env[keeperVariable];
  const local = await DiskStore.open(dataFolder);
  const zonal = keeper ? await DiskStore.share(zonalFolder, keeper === nodeName) : undefined;
  // Mounting needs no API server, so it is served first and goes on through an outage.
  const { version } = packageJson;
  const serve = (driver: string, store: DiskStore) =>
    startPlugin({ driver, nodeName, version, kubeletFolder, mounts: new Mounts(store, warn), warn, onRegistration });
  const stops = [await serve(driverName, local), ...(zonal ? [await serve(zonalDriverName, zonal)] : [])];
  const operator = nodeOperator(nodeName, new NodeDisks(local, workshop), {
    found: await local.ids(),
    zonalDisks: zonal && keeper === nodeName ? new NodeDisks(zonal, workshop) : undefined,
  });
  await run(operator, { client: await Client.connect(), signal: stopping.signal, log });
  for (const stop of stops) await stop();
} catch (error) {
  log.error({ error: messageOf(error) }, "stopped");
  process.exitCode = 1;
}
process.exit();

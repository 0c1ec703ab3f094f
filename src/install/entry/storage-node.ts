import packageJson from "../../../package.json" with { type: "json" };
import { messageOf } from "../../kube/errors.ts";
import { Client, run } from "../../sdk/index.ts";
import { createLogger } from "../../sdk/log.ts";
import { startPlugin } from "../../storage/csi/plugin.ts";
import { Mounts } from "../../storage/disk/mounts.ts";
import { DiskStore } from "../../storage/disk/store.ts";
import { dataFolder, kubeletFolder, nodeNameVariable, pluginName } from "../../storage/driver.ts";
import { nodeOperator } from "../../storage/node-operator.ts";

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
  const store = await DiskStore.open(dataFolder);
  const mounts = new Mounts(store, warn);
  // Mounting needs no API server, so it is served first and goes on through an outage.
  const { version } = packageJson;
  const stop = await startPlugin({ nodeName, version, kubeletFolder, mounts, warn, onRegistration });
  const operator = nodeOperator(nodeName, store, await store.ids());
  await run(operator, { client: await Client.connect(), signal: stopping.signal, log });
  await stop();
} catch (error) {
  log.error({ error: messageOf(error) }, "stopped");
  process.exitCode = 1;
}
process.exit();

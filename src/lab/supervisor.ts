/** The process that stays behind after `amarre up`. All else of the cluster ends when it does. */
import { writeFileSync } from "node:fs";
import { rm } from "node:fs/promises";
import { Server } from "node:net";
import { messageOf } from "../kube/errors.ts";
import { egressProxy, egressSocket, egressTokenVariable } from "./egress.ts";
import { homeAt } from "./home.ts";
import { shelveOnDemand } from "./images/on-demand.ts";
import { log } from "./keep-running.ts";
import { serveRealCluster } from "./real-cluster.ts";
import { serveSimulatedCluster } from "./simulated-cluster.ts";
import { readState } from "./state.ts";
import { writeStored } from "./stored.ts";

const [role, root = "", imageName = ""] = process.argv.slice(2);
const home = homeAt(root);

/**
 * `up` sends a message once it has recorded this process, with the API's socket on the host when nodes are real. If
 * `up` dies before that, nobody could find this process again, so it ends.
 */
function released(): Promise<unknown> {
  return new Promise((resolve, reject) => {
    process.once("message", (_, socket) => resolve(socket));
    process.once("disconnect", () => reject(new Error("amarre up ended before the cluster was recorded")));
    if (!process.send?.("waiting")) reject(new Error("the supervisor is started by amarre up"));
  });
}

async function supervise(): Promise<void> {
  const socket = await released();
  try {
    const state = await readState(home);
    if (!state?.port) throw new Error(`${home.state} names no cluster`);
    const machineApi =
      socket instanceof Server
        ? await serveRealCluster(home, state, state.port, socket)
        : await serveSimulatedCluster(home, state, state.port);
    await writeStored(home.ready, { machineApi, startedMs: Math.floor(performance.timeOrigin) });
    log("the cluster is served");
  } catch (error) {
    writeFileSync(home.failure, messageOf(error));
    throw error;
  }
}

if (role === "egress") {
  await rm(egressSocket, { force: true });
  egressProxy(process.env[egressTokenVariable] ?? "", process.env).listen(egressSocket);
} else if (role === "image") {
  await shelveOnDemand(home, imageName).catch((error: unknown) => {
    console.error(messageOf(error));
    process.exit(1);
  });
} else {
  // One stray failure must not switch off every node.
  process.on("unhandledRejection", (error) => console.error(error));
  await supervise().catch((error: unknown) => {
    console.error(error);
    process.exit(1);
  });
}

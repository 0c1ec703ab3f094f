import { once } from "node:events";
import { mkdir } from "node:fs/promises";
import { createServer } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { Client } from "../../kube/client.ts";
import { messageOf } from "../../kube/errors.ts";
import { readEnvironment } from "../agent-environment.ts";
import { Agent } from "./agent.ts";
import { Bell } from "./bell.ts";
import { loadCredentials } from "./credentials.ts";
import { Instance } from "./instance.ts";
import { log, warner } from "./log.ts";
import { Publisher } from "./publisher.ts";
import { Store } from "./store.ts";
import { DataVolume } from "./volume.ts";

async function main(): Promise<void> {
  const env = readEnvironment(process.env);
  let agent: Agent | undefined;
  for (const signal of ["SIGTERM", "SIGINT"]) process.on(signal, () => (agent ? agent.stop() : process.exit(0)));

  const probes = createServer(({ url }, response) => {
    const status = { "/healthz": 200, "/readyz": agent?.ready ? 200 : 503 };
    response.writeHead(url === "/healthz" || url === "/readyz" ? status[url] : 404).end();
  });
  await once(probes.listen(env.probePort, env.listenHost), "listening");

  const client = await Client.connect();
  const publisher = new Publisher(client, env);
  const warn = warner();
  /** Exiting would only bring the kubelet's back-off, and hide the reason from the Cluster's status. */
  async function patiently<T>(attempt: () => Promise<T>): Promise<T> {
    for (;;) {
      try {
        return await attempt();
      } catch (error) {
        warn(messageOf(error));
        publisher.report({ version: 1, epoch: 0, state: "stuck", why: messageOf(error), needsRestart: false });
        await sleep(1000);
      }
    }
  }

  await mkdir(env.runFolder, { recursive: true, mode: 0o700 });
  const bell = new Bell();
  const credentials = await patiently(() => loadCredentials(env));
  const volume = await patiently(() => DataVolume.open(env));
  const store = await patiently(() => Store.open(client, env, bell.ring));
  const instance = new Instance(env, volume, bell.ring);
  agent = new Agent({ env, store, volume, instance, wake: bell.ring }, credentials, publisher, bell);
  await agent.run();
}

try {
  await main();
  process.exit(0);
} catch (error) {
  log("error", messageOf(error));
  process.exit(1);
}

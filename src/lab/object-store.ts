import { connect, createServer } from "node:net";
import { join } from "node:path";
import { type RunningStore, startObjectStore } from "../control-plane/object-store.ts";
import type { Client } from "../kube/client.ts";
import { messageOf } from "../kube/errors.ts";
import { Service } from "../kube/generated/core.ts";
import { EndpointSlice } from "../kube/generated/discovery.ts";
import { splice } from "./forward.ts";
import type { Home } from "./home.ts";
import { log } from "./keep-running.ts";
import { gateway, ports } from "./network.ts";
import { listen } from "./services.ts";

/** Offers an S3 store at `object-store.kube-system`. It outlives every node, and starts when it is first called. */
export async function serveObjectStore(home: Home, client: Client): Promise<void> {
  let starting: Promise<RunningStore> | undefined;
  const forget = (error: unknown): void => {
    log(messageOf(error));
    starting = undefined;
  };
  const server = createServer({ allowHalfOpen: true, noDelay: true }, (caller) => {
    caller.on("error", () => caller.destroy());
    starting ??= startObjectStore(join(home.cluster, "object-store"), {
      logFile: join(home.logs, "object-store.log"),
      onExit: forget,
    });
    starting.then(
      ({ port }) => splice(caller, connect({ host: "127.0.0.1", port, allowHalfOpen: true, noDelay: true })),
      (error: unknown) => {
        forget(error);
        caller.destroy();
      },
    );
  });
  const port = await listen(server, gateway, ports.objectStore);
  const metadata = { name: "object-store", namespace: "kube-system" };
  await client.apply(Service, { metadata, spec: { ports: [{ name: "s3", port }] } });
  await client.apply(EndpointSlice, {
    metadata: { ...metadata, labels: { "kubernetes.io/service-name": metadata.name } },
    addressType: "IPv4",
    endpoints: [{ addresses: [gateway] }],
    ports: [{ name: "s3", port }],
  });
}

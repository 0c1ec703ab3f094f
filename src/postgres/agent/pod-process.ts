/** What the agents of instances and of Poolers both do as the first process of a pod. */
import { once } from "node:events";
import { createServer } from "node:http";
import { messageOf } from "../../kube/errors.ts";
import { log } from "./log.ts";

/** Answers the probes and the signals, for an agent that may not exist yet. */
export async function answerKubelet(
  { probePort, listenHost }: { readonly probePort: number; readonly listenHost: string | undefined },
  agent: () => { readonly ready: boolean; stop(): void } | undefined,
): Promise<void> {
  for (const signal of ["SIGTERM", "SIGINT"]) process.on(signal, () => (agent() ? agent()?.stop() : process.exit(0)));
  const probes = createServer(({ url }, response) => {
    const status = { "/healthz": 200, "/readyz": agent()?.ready ? 200 : 503 };
    response.writeHead(url === "/healthz" || url === "/readyz" ? status[url] : 404).end();
  });
  await once(probes.listen(probePort, listenHost), "listening");
}

export async function runAsPod(main: () => Promise<void>): Promise<never> {
  try {
    await main();
    process.exit(0);
  } catch (error) {
    log("error", messageOf(error));
    process.exit(1);
  }
}

/** What the agents of instances and of Poolers both do as the first process of a pod. */
import { once } from "node:events";
import { createServer } from "node:http";
import { messageOf } from "../../kube/errors.ts";
import { log } from "./log.ts";

/** Answers the probes and the signals, for an agent that may not exist yet. */
export async function answerKubelet(
  { probePort, listenHost }: { readonly probePort: number; readonly listenHost: string | undefined },
  agent: () => { readonly ready: boolean; stop(): void } | undefined,
  meetsDemands: (query: URLSearchParams) => Promise<boolean> = async () => true,
): Promise<void> {
  for (const signal of ["SIGTERM", "SIGINT"]) process.on(signal, () => (agent() ? agent()?.stop() : process.exit(0)));
  const probes = createServer(async ({ url = "" }, response) => {
    const [path, query] = url.split("?");
    if (path !== "/readyz") response.writeHead(path === "/healthz" ? 200 : 404).end();
    else response.writeHead(agent()?.ready && (await meetsDemands(new URLSearchParams(query))) ? 200 : 503).end();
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

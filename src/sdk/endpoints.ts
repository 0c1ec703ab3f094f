import { once } from "node:events";
import { createServer, type Server } from "node:http";
import { messageOf } from "../kube/errors.ts";
import type { Metrics } from "./metrics.ts";

export interface Health {
  /** Why the process should be restarted, if it should. */
  unhealthy(): string | undefined;
  /** Why it cannot work yet, if it cannot. */
  unready(): string | undefined;
}

export interface Address {
  readonly port: number;
  readonly host?: string;
}

/** Serves `/healthz`, `/readyz` and `/metrics`. */
export async function serveEndpoints(address: Address, health: Health, metrics: Metrics): Promise<Server> {
  metrics.followProcess();
  const server = createServer((request, response) => {
    const reply = (code: number, body: string, type = "text/plain"): void => {
      response.writeHead(code, { "content-type": type }).end(body);
    };
    const probe = (problem: string | undefined): void => reply(problem ? 503 : 200, `${problem ?? "ok"}\n`);
    const path = request.url?.split("?")[0];
    if (path === "/healthz") probe(health.unhealthy());
    else if (path === "/readyz") probe(health.unready());
    else if (path !== "/metrics") reply(404, "try /healthz, /readyz or /metrics\n");
    else {
      metrics.text().then(
        (text) => reply(200, text, "text/plain; version=0.0.4; charset=utf-8"),
        (error: unknown) => reply(500, messageOf(error)),
      );
    }
  });
  await once(server.listen(address.port, address.host), "listening");
  return server;
}

/** Serves the machine API that src/providers/local/machine-api.ts describes. */
import type { IncomingMessage } from "node:http";
import { createServer, type Server } from "node:https";
import { z } from "zod";
import { messageOf } from "../kube/errors.ts";
import type { Credential } from "../kube/x509.ts";
import { type Host, MachineRequest } from "../providers/local/machine-api.ts";
import type { Fleet } from "./fleet.ts";
import { NoRoom } from "./machines.ts";
import { isSecret } from "./secret.ts";

export const systemNodeName = "system";

interface Served {
  readonly host: Host;
  readonly fleet: Fleet;
  readonly token: string;
}

type Answer = readonly [status: number, body?: object];

const maxBodyBytes = 256 * 1024;
/** It becomes a Node's name, a label's value, a host name and a folder. */
const machineName = /^(?=.{1,63}$)[a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*$/;
const refusal = (status: number, message: string): Answer => [status, { message }];

export function machineServer(credential: Credential, served: Served): Server {
  return createServer(credential, (request, response) => {
    void answer(request, served)
      .catch((error: unknown) => refusal(error instanceof NoRoom ? 507 : 500, messageOf(error)))
      .then(([status, body]) => {
        response.writeHead(status, { "content-type": "application/json" }).end(body && JSON.stringify(body));
      });
  });
}

async function answer(request: IncomingMessage, { host, fleet, token }: Served): Promise<Answer> {
  if (!isSecret(request.headers.authorization, `Bearer ${token}`))
    return refusal(401, "the machine API needs its bearer token");
  const { method, url = "" } = request;
  if (method === "GET" && url === "/v1/host") return [200, host];
  if (method === "GET" && url === "/v1/machines") return [200, fleet.list()];
  if (method === "GET" && url === "/v1/notices") return [200, fleet.list().filter(({ cutOffAt }) => cutOffAt)];
  const name = /^\/v1\/machines\/(.+)$/.exec(url)?.[1];
  if (name === undefined) return refusal(404, `the machine API has no ${method} ${url}`);
  if (!machineName.test(name))
    return refusal(400, `${name} cannot name a machine: use at most 63 lower-case letters, digits, dots and dashes`);
  if (name === systemNodeName) return refusal(400, `${name} is the name of the node that Amarre itself runs on`);
  switch (method) {
    case "GET": {
      const machine = fleet.get(name);
      return machine ? [200, machine] : refusal(404, `there is no machine ${name}`);
    }
    case "PUT":
      return launch(name, request, fleet, host);
    case "DELETE":
      await fleet.remove(name);
      return [204];
    default:
      return refusal(405, `a machine takes GET, PUT and DELETE, not ${method}`);
  }
}

async function launch(name: string, request: IncomingMessage, fleet: Fleet, host: Host): Promise<Answer> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of request.iterator({ destroyOnReturn: false })) {
    bytes += chunk.length;
    if (bytes > maxBodyBytes) break;
    chunks.push(chunk);
  }
  request.resume();
  if (bytes > maxBodyBytes) return refusal(413, `the request for machine ${name} is over ${maxBodyBytes} bytes`);
  let wanted: MachineRequest;
  try {
    wanted = MachineRequest.parse(JSON.parse(Buffer.concat(chunks).toString()));
  } catch (error) {
    const problem = error instanceof z.ZodError ? z.prettifyError(error) : messageOf(error);
    return refusal(400, `the request for machine ${name} is not valid: ${problem}`);
  }
  if (wanted.kubernetesVersion !== undefined && !host.kubernetesVersions.includes(wanted.kubernetesVersion))
    return refusal(400, `kubernetesVersion of machine ${name} must be one of ${host.kubernetesVersions.join(", ")}`);
  return [200, await fleet.launch(name, wanted)];
}

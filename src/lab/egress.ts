/** The way out for image pulls: an HTTP CONNECT proxy that runs in the host's network. */
import { createServer, request, type Server } from "node:http";
import { request as requestOverTls } from "node:https";
import { connect } from "node:net";
import type { Duplex } from "node:stream";
import { messageOf } from "../kube/errors.ts";
import { proxyFromEnvironment } from "../kube/proxy.ts";
import { splice } from "./forward.ts";
import { isSecret } from "./secret.ts";

export const egressUser = "containerd";
/** Relative to the control plane's folder, which escapes the limit on the length of a socket's path. */
export const egressSocket = "egress.sock";
export const egressTokenVariable = "AMARRE_EGRESS_TOKEN";
/** What the proxy takes from the user's environment. */
export const proxyVariables = ["HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy"] as const;

/** Only the nodes' containerd has the token, so the network stays closed to pods. */
export function egressProxy(token: string, env: NodeJS.ProcessEnv): Server {
  const server = createServer((_, response) => response.writeHead(405).end());
  return server.on("connect", (asked, client: Duplex, head: Buffer) => {
    const refuse = (status: string) => client.end(`HTTP/1.1 ${status}\r\nConnection: close\r\n\r\n`);
    client.on("error", () => client.destroy());
    if (!isSecret(asked.headers["proxy-authorization"], basic(egressUser, token)))
      return refuse("407 Proxy Authentication Required");
    const [, host, port] = /^([\w.-]+):(\d{1,5})$/.exec(asked.url ?? "") ?? [];
    if (!host) return refuse("400 Bad Request");
    reach(host, Number(port), env).then(
      (upstream) => {
        if (client.destroyed) return void upstream.destroy();
        client.write("HTTP/1.1 200 Connection Established\r\n\r\n");
        upstream.write(head);
        splice(client, upstream);
      },
      (error: unknown) => {
        console.error(`${asked.url}: ${messageOf(error)}`);
        refuse("502 Bad Gateway");
      },
    );
  });
}

const basic = (user: string, password: string) => `Basic ${Buffer.from(`${user}:${password}`).toString("base64")}`;

function reach(host: string, port: number, env: NodeJS.ProcessEnv): Promise<Duplex> {
  return new Promise((resolve, reject) => {
    const proxyUrl = proxyFromEnvironment(`https://${host}:${port}`, env);
    if (!proxyUrl) {
      const socket = connect({ host, port }, () => resolve(socket)).on("error", reject);
      return;
    }
    const proxy = new URL(proxyUrl);
    const [user, password] = [decodeURIComponent(proxy.username), decodeURIComponent(proxy.password)];
    const path = `${host}:${port}`;
    const headers = { host: path, ...(user && { "proxy-authorization": basic(user, password) }) };
    (proxy.protocol === "https:" ? requestOverTls : request)(proxy.origin, { method: "CONNECT", path, headers })
      .on("connect", ({ statusCode }, socket, head) => {
        socket.unshift(head);
        if (statusCode === 200) return resolve(socket);
        socket.destroy();
        reject(new Error(`the proxy ${proxy.host} answered ${statusCode}`));
      })
      .on("error", reject)
      .end();
  });
}

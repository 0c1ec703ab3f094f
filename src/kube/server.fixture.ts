import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import { connect, type Server, type Socket } from "node:net";
import { onTestFinished } from "vitest";
import { Client } from "./client.ts";
import { type Connection, cachedCredentials } from "./connection.ts";

/** Listens on a free loopback port until the test ends. A concurrent test passes its own `onTestFinished`. */
export async function listen(server: Server, sockets: Socket[] = [], atEnd = onTestFinished): Promise<number> {
  server.on("connection", (socket) => sockets.push(socket));
  await once(server.listen(0, "127.0.0.1"), "listening");
  atEnd(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  const address = server.address();
  if (!address || typeof address === "string") throw new Error("the server has no port");
  return address.port;
}

type Handler = (request: IncomingMessage, response: ServerResponse, count: number) => unknown;

/** A plain HTTP server that answers as told, and a client of it. `count` starts at 1. */
export async function scriptedServer(handle: Handler, connection: Partial<Connection> = {}) {
  const [requests, sockets]: [IncomingMessage[], Socket[]] = [[], []];
  const server = createServer((request, response) => handle(request, response, requests.push(request)));
  const url = `http://127.0.0.1:${await listen(server, sockets)}`;
  const credentials = cachedCredentials(async () => ({}));
  return { client: new Client({ server: url, namespace: "default", credentials, ...connection }), requests, sockets };
}

/** An HTTP proxy whose every CONNECT leads to one loopback port. It records what was asked for, and by whom. */
export async function tunnelTo(port: number) {
  const connects: string[] = [];
  const proxy = createServer().on("connect", ({ url, headers }, near) => {
    connects.push(`${url} ${headers["proxy-authorization"] ?? "anonymous"}`);
    const far = connect(port, "127.0.0.1", () => near.write("HTTP/1.1 200 OK\r\n\r\n"));
    for (const end of [near, far]) end.on("error", () => end.destroy());
    near
      .on("close", () => far.destroy())
      .pipe(far)
      .pipe(near);
  });
  return { url: `http://127.0.0.1:${await listen(proxy)}`, connects };
}

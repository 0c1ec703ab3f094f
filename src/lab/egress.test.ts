import { once } from "node:events";
import { createServer as createHttpServer, request } from "node:http";
import { createServer, type Server, type Socket } from "node:net";
import { text } from "node:stream/consumers";
import { expect, onTestFinished, test } from "vitest";
import { egressProxy, egressUser } from "./egress.ts";
import { forward } from "./forward.ts";
import { listen } from "./services.ts";

async function serve(server: Server): Promise<number> {
  onTestFinished(() => void server.close());
  return listen(server, "127.0.0.1", 0);
}

/** Answers only once the client has finished sending, so it also shows that a half-closed stream gets through. */
const shouter = () =>
  createServer({ allowHalfOpen: true }, (socket) => {
    let heard = "";
    socket.on("data", (chunk) => {
      heard += chunk;
    });
    socket.on("end", () => socket.end(heard.toUpperCase()));
  });

async function tunnel(port: number, path: string, token = "token"): Promise<{ status: number; socket: Socket }> {
  const headers = { "proxy-authorization": `Basic ${btoa(`${egressUser}:${token}`)}` };
  const asked = request({ host: "127.0.0.1", port, method: "CONNECT", path, headers }).end();
  const [response, socket, head] = await once(asked, "connect");
  socket.unshift(head);
  onTestFinished(() => void socket.destroy());
  return { status: response.statusCode, socket };
}

test("containerd's traffic crosses the forwarder and the proxy", async () => {
  const forwarder = createServer();
  forward(forwarder, { host: "127.0.0.1", port: await serve(egressProxy("token", {})) });
  const { socket } = await tunnel(await serve(forwarder), `127.0.0.1:${await serve(shouter())}`);
  expect(await text(socket.end("layer".repeat(100_000)))).toBe("LAYER".repeat(100_000));
});

test("without the token nothing is reached", async () => {
  let reached = 0;
  const target = await serve(createServer(() => reached++));
  expect((await tunnel(await serve(egressProxy("token", {})), `127.0.0.1:${target}`, "other")).status).toBe(407);
  expect(reached).toBe(0);
});

test("the user's own proxy is used, with its credentials, and its refusal is passed on", async () => {
  const corporate = createHttpServer().on("connect", ({ url, headers }, socket) => {
    const known = headers["proxy-authorization"] === `Basic ${btoa("me:p@ss")}`;
    socket.end(known ? `HTTP/1.1 200 OK\r\n\r\n${url}` : "HTTP/1.1 407 No\r\n\r\n");
  });
  const port = await serve(corporate);
  const behind = (password: string) => serve(egressProxy("token", { HTTPS_PROXY: `me:${password}@127.0.0.1:${port}` }));
  expect(await text((await tunnel(await behind("p%40ss"), "registry.test:443")).socket)).toBe("registry.test:443");
  expect((await tunnel(await behind("wrong"), "registry.test:443")).status).toBe(502);
});

import { connect, type NetConnectOpts, type Server, type Socket } from "node:net";
import type { Duplex } from "node:stream";

/** Copies each way until both ends are done. A failure of one ends the other. */
export function splice(a: Duplex, b: Duplex): void {
  for (const [from, to] of [
    [a, b],
    [b, a],
  ] as const) {
    from.pipe(to);
    from.on("error", () => to.destroy());
    from.on("close", () => to.end(() => to.destroy()));
  }
}

/** Passes each connection of `server` on to `target`. This is how traffic crosses namespaces without NAT. */
export function forward(server: Server, target: NetConnectOpts): void {
  server.on("connection", (client: Socket) => {
    client.allowHalfOpen = true;
    splice(client.setNoDelay(), connect({ ...target, allowHalfOpen: true, noDelay: true }));
  });
}

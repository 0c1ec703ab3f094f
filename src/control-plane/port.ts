import { randomInt } from "node:crypto";
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { createServer } from "node:net";
import { codeOf } from "../kube/errors.ts";

export interface ReservedPort {
  readonly port: number;
  release(): void;
}

/**
 * Reserves a TCP port for a program that binds it later, and again after a restart. The port lies below those that
 * Linux hands to other sockets, and holding the UDP port of the same number keeps out every other caller.
 */
export async function reservePort(address: string): Promise<ReservedPort> {
  for (let attempt = 0; attempt < 200; attempt++) {
    const port = randomInt(20_000, 30_000);
    const claim = createSocket("udp4").unref();
    try {
      await once(claim.bind(port, address), "listening");
      const trial = createServer().listen(port, address);
      await once(trial, "listening");
      await once(trial.close(), "close");
      return { port, release: () => void claim.close() };
    } catch (error) {
      claim.close();
      if (codeOf(error) !== "EADDRINUSE") throw error;
    }
  }
  throw new Error(`no port between 20000 and 29999 is free on ${address}`);
}

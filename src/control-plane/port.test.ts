import { randomInt } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:net";
import { expect, test, vi } from "vitest";
import { reservePort } from "./port.ts";

vi.mock("node:crypto", { spy: true });

test("a port that is reserved, or in use, is passed over", async () => {
  const reserved = await reservePort("127.0.0.1");
  const used = await reservePort("127.0.0.1");
  const server = createServer().listen(used.port, "127.0.0.1");
  await once(server, "listening");
  used.release();
  for (const { port } of [reserved, used]) vi.mocked(randomInt).mockImplementationOnce(() => port);
  const next = await reservePort("127.0.0.1");
  expect([reserved.port, used.port]).not.toContain(next.port);
  reserved.release();
  next.release();
  server.close();
});

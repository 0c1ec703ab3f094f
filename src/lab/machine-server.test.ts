import { mkdtemp, rm } from "node:fs/promises";
import { request, type Server } from "node:https";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { setImmediate as yieldTurn } from "node:timers/promises";
import { afterEach, beforeEach, expect, test } from "vitest";
import { createAuthority, issueCertificate } from "../kube/x509.ts";
import { eventually } from "../testing/eventually.ts";
import { openFleet } from "./fleet.ts";
import { machineServer } from "./machine-server.ts";
import { type Machines, NoRoom } from "./machines.ts";
import { listen } from "./services.ts";

const authority = await createAuthority({ commonName: "test", lifetimeDays: 1 });
const serving = { commonName: "api", usage: "server", hosts: ["127.0.0.1"], lifetimeDays: 1 } as const;
const wanted = { labels: { a: "b" }, taints: [], capacity: { cpu: 2000 }, allocatable: { cpu: 1900 }, tags: {} };
let [folder, port, calls] = ["", 0, [""]];
let server: Server;

const machines: Machines = {
  host: { simulated: true },
  async start({ name }) {
    if (name === "huge") throw new NoRoom("the host is full");
    await yieldTurn();
    calls.push(`start ${name}`);
  },
  remove: async (name) => void calls.push(`remove ${name}`),
};

beforeEach(async () => {
  [folder, calls] = [await mkdtemp(join(tmpdir(), "amarre-fleet-")), []];
  const served = { host: machines.host, fleet: await openFleet(folder, machines), token: "secret" };
  server = machineServer(await issueCertificate(authority, serving), served);
  port = await listen(server, "127.0.0.1", 0);
});
afterEach(async () => {
  server.close().closeAllConnections();
  await rm(folder, { recursive: true });
});

function call(method: string, path: string, body?: unknown, token = "secret") {
  return new Promise<{ status: number | undefined; body: unknown }>((resolve, reject) => {
    const headers = { authorization: `Bearer ${token}` };
    request({ host: "127.0.0.1", port, method, path, headers, ca: authority.cert }, async (response) => {
      resolve({ status: response.statusCode, body: JSON.parse((await text(response)) || "null") });
    })
      .on("error", reject)
      .end(typeof body === "string" ? body : JSON.stringify(body));
  });
}

test("nothing is served without the token", async () => {
  expect((await call("GET", "/v1/host", undefined, "")).status).toBe(401);
  expect((await call("PUT", "/v1/machines/a", wanted, "secre")).status).toBe(401);
  expect(calls).toEqual([]);
  expect(await call("GET", "/v1/host")).toEqual({ status: 200, body: { simulated: true } });
});

test("launches under one name, even at once, start one machine", async () => {
  const answers = await Promise.all(
    [1, 2, 3].map((n) => call("PUT", "/v1/machines/a", { ...wanted, tags: { n: `${n}` } })),
  );
  expect(answers[0]).toMatchObject({ status: 200, body: { name: "a", providerId: "amarre://a", labels: { a: "b" } } });
  expect(answers).toEqual(Array(3).fill(answers[0]));
  expect(calls).toEqual(["start a"]);
  expect((await call("GET", "/v1/machines")).body).toEqual([answers[0]?.body]);
});

test("a notice outlives a restart and is never put off, and the machine goes when it ends", async () => {
  const before = await openFleet(folder, machines);
  await before.launch("a", wanted);
  const soon = new Date(Date.now() + 3_600_000);
  await before.interrupt("a", soon);
  await before.interrupt("a", new Date(soon.getTime() + 1));
  const after = await openFleet(folder, machines);
  expect(after.get("a").cutOffAt).toBe(soon.toISOString());
  await after.interrupt("a", new Date());
  await eventually("the machine to go", () => after.list().length === 0);
  expect(calls.at(-1)).toBe("remove a");
});

test("a removal waits for the launch that it follows", async () => {
  const fleet = await openFleet(folder, machines);
  await Promise.all([fleet.launch("a", wanted), fleet.remove("a")]);
  expect(calls).toEqual(["start a", "remove a"]);
  expect(fleet.list()).toEqual([]);
});

test("after a restart the machines that were not removed start again", async () => {
  await call("PUT", "/v1/machines/gone", wanted);
  const { body } = await call("PUT", "/v1/machines/kept", wanted);
  expect((await call("DELETE", "/v1/machines/gone")).status).toBe(204);
  expect((await call("GET", "/v1/machines/gone")).status).toBe(404);
  calls = [];
  expect((await openFleet(folder, machines)).list()).toEqual([body]);
  expect(calls).toEqual(["start kept"]);
});

test("a machine for which there is no room is refused and forgotten", async () => {
  expect(await call("PUT", "/v1/machines/huge", wanted)).toEqual({
    status: 507,
    body: { message: "the host is full" },
  });
  expect((await openFleet(folder, machines)).list()).toEqual([]);
});

test.each(["..", "a/b", "A", "_seed", "system", "a".repeat(64)])("%s cannot name a machine", async (name) => {
  expect((await call("PUT", `/v1/machines/${name}`, wanted)).status).toBe(400);
  expect((await call("DELETE", `/v1/machines/${name}`)).status).toBe(400);
  expect(calls).toEqual([]);
});

test.each([
  ["{", 400, "not valid"],
  [{ ...wanted, capacity: { cpu: "2" } }, 400, "capacity.cpu"],
  [{ ...wanted, tags: { a: "x".repeat(300_000) } }, 413, "over 262144 bytes"],
])("bad request %# is refused with its reason", async (body, status, reason) => {
  const message = expect.stringContaining(reason);
  expect(await call("PUT", "/v1/machines/a", body)).toEqual({ status, body: { message } });
});

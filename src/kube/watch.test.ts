import type { ServerResponse } from "node:http";
import { expect, test } from "vitest";
import { eventually } from "../testing/eventually.ts";
import { messageOf } from "./errors.ts";
import { ConfigMap } from "./generated/core.ts";
import { scriptedServer } from "./server.fixture.ts";
import { type WatchEvent, watch } from "./watch.ts";

type Step = (response: ServerResponse) => unknown;

const object = (name: string, resourceVersion: string) => ({
  metadata: { name, resourceVersion, managedFields: [{}] },
});
const line = (type: string, body: object) => `${JSON.stringify({ type, object: body })}\n`;
const list =
  (resourceVersion: string, names: string, token?: string): Step =>
  (response) => {
    const items = [...names].map((name) => object(name, "1"));
    response.end(JSON.stringify({ metadata: { resourceVersion, continue: token }, items }));
  };
const gone = { code: 410, reason: "Expired", message: "too old" };
const stayOpen: Step = (response) => response.flushHeaders();

function describe(event: WatchEvent<ConfigMap>): string {
  if (event.type === "failed") return `failed: ${messageOf(event.error)}`;
  if (event.type === "current") return `current ${event.resourceVersion}`;
  const objects = event.type === "listed" ? event.objects : [event.object];
  expect(objects.filter(({ metadata }) => metadata.managedFields)).toEqual([]);
  return `${event.type} ${objects.map(({ metadata }) => metadata.name).join("")}`;
}

/** Answers each request with the next step, and follows the watch up to the event `last`. */
async function play(steps: readonly Step[], last: string, idleMs?: number) {
  const { client, requests, sockets } = await scriptedServer((_, response, count) => steps[count - 1]?.(response));
  const events: string[] = [];
  for await (const event of watch(client, ConfigMap, { signal: new AbortController().signal, idleMs })) {
    events.push(describe(event));
    if (events.at(-1) === last) break;
  }
  const calls = requests.map(({ url = "" }) => {
    const query = new URLSearchParams(url.split("?")[1]);
    return query.has("watch") ? `watch ${query.get("resourceVersion")}` : `list ${query.get("continue") ?? ""}`.trim();
  });
  return { events, calls, requests, sockets };
}

test("a watch that the server ends resumes from its last bookmark, without a new list", async () => {
  const first: Step = (response) => response.end(line("ADDED", object("b", "6")) + line("BOOKMARK", object("", "9")));
  const second: Step = (response) => response.write(line("DELETED", object("a", "10")));
  const { events, calls, requests } = await play([list("5", "a"), first, second], "deleted a");
  expect(events).toEqual(["listed a", "current 5", "changed b", "current 9", "current 9", "deleted a"]);
  expect(calls).toEqual(["list", "watch 5", "watch 9"]);
  expect(requests[1]?.url).toContain("allowWatchBookmarks=true");
});

test("a silent connection is dropped and the watch resumes", async () => {
  const thenSilent: Step = (response) => response.write(line("ADDED", object("b", "6")));
  const { events, calls } = await play([list("5", ""), thenSilent, stayOpen], "current 6", 1000);
  expect(calls).toEqual(["list", "watch 5", "watch 6"]);
  expect(events.filter((event) => event.startsWith("failed"))).toEqual([]);
});

test.each<[string, Step]>([
  ["an event", (response) => response.end(line("ERROR", gone))],
  ["a status", (response) => response.writeHead(410).end(JSON.stringify(gone))],
])("a 410 that comes as %s brings a new list", async (_, expired) => {
  const { calls } = await play([list("5", "a"), expired, list("20", "b"), stayOpen], "current 20");
  expect(calls).toEqual(["list", "watch 5", "list", "watch 20"]);
});

test("a list that expires between two pages starts over, and no half of it is reported", async () => {
  const expired: Step = (response) => response.writeHead(410).end(JSON.stringify(gone));
  const { events, calls } = await play(
    [list("5", "a", "x"), expired, list("9", "b", "y"), list("9", "c")],
    "listed bc",
  );
  expect([events, calls]).toEqual([["listed bc"], ["list", "list x", "list", "list y"]]);
});

test("a failure is reported, and an event that it cut in half is fetched again", async () => {
  const whole = line("ADDED", object("b", "6"));
  const cut: Step = (response) => response.write(whole.slice(0, 20), () => response.destroy());
  const { events, calls } = await play([list("5", ""), cut, (response) => response.write(whole)], "changed b");
  expect(events.filter((event) => event.startsWith("failed"))).toHaveLength(1);
  expect(calls).toEqual(["list", "watch 5", "watch 5"]);
});

test("an event that arrives byte by byte is put together, characters included", async () => {
  const trickle: Step = async (response) => {
    for (const byte of Buffer.from(line("ADDED", object("é🙂", "6")))) {
      await new Promise((sent) => response.write(Buffer.of(byte), () => setImmediate(sent)));
    }
    response.end();
  };
  const { events } = await play([list("5", ""), trickle, stayOpen], "current 6");
  expect(events).toContain("changed é🙂");
});

test("leaving the loop hangs up", async () => {
  const { sockets } = await play([list("5", ""), stayOpen], "current 5");
  await eventually("the connection to close", () => sockets.every(({ destroyed }) => destroyed), { timeoutMs: 20_000 });
});

test("the signal ends a watch without an error", async () => {
  const stopping = new AbortController();
  const { client } = await scriptedServer((_, response, n) => (n === 1 ? list("5", "")(response) : stopping.abort()));
  const events: string[] = [];
  for await (const { type } of watch(client, ConfigMap, stopping)) events.push(type);
  expect(events).toEqual(["listed"]);
});

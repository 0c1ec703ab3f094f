import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import { request } from "node:https";
import { buffer } from "node:stream/consumers";
import { onTestFinished } from "vitest";
import { Client } from "../kube/client.ts";
import { cachedCredentials } from "../kube/connection.ts";
import { Namespace } from "../kube/generated/core.ts";
import { kubeconfigConnection } from "../kube/kubeconfig.ts";
import { listen } from "../kube/server.fixture.ts";
import type { Controller } from "./controller.ts";
import { operator } from "./controller.ts";
import type { Logger } from "./log.ts";
import { type RunOptions, run } from "./run.ts";

export interface Line {
  readonly level: string;
  readonly message?: string;
  readonly [field: string]: unknown;
}

export function recordingLog(lines: Line[] = [], bound: object = {}): Logger {
  const write = (level: string) => (fields: object | string, message?: string) =>
    void lines.push({
      level,
      ...bound,
      ...(typeof fields === "string" ? { message: fields } : { ...fields, message }),
    });
  const child = (fields: object) => recordingLog(lines, { ...bound, ...fields });
  return { debug: write("debug"), info: write("info"), warn: write("warn"), error: write("error"), child };
}

type StartOptions = Partial<RunOptions & { name: string; election: boolean; atEnd: typeof onTestFinished }>;

/** Runs controllers until the test ends. */
export function start(
  client: Client,
  controllers: readonly Controller[],
  { name = "test", election = false, atEnd = onTestFinished, ...options }: StartOptions = {},
) {
  const stopping = new AbortController();
  const lines: Line[] = [];
  const ended = run(operator(name, controllers, { election }), {
    client,
    signal: stopping.signal,
    log: recordingLog(lines),
    ...options,
  }).catch((error: unknown) => error);
  const stop = () => {
    stopping.abort();
    return ended;
  };
  atEnd(async () => void (await stop()));
  return { lines, ended, stop, errors: () => lines.filter(({ level }) => level === "error").map(({ error }) => error) };
}

let namespaces = 0;
export async function newNamespace(client: Client): Promise<string> {
  return (await client.create(Namespace, { metadata: { name: `test-${++namespaces}` } })).metadata.name;
}

/** `lose-reply` lets the server carry a call out and then drops the connection; `ignore` never answers. */
type Fate = "pass" | "lose-reply" | "ignore";

/** A client whose calls reach the real API server through a loopback relay that records and can disturb them. */
export async function relayTo(kubeconfig: string, namespace = "default", atEnd = onTestFinished) {
  const upstream = await kubeconfigConnection({ kubeconfig });
  if (!upstream) throw new Error(`there is no ${kubeconfig}`);
  const tls = { ca: upstream.ca, ...(await upstream.credentials.current()) };
  const watches = new Set<ServerResponse>();
  let held: (() => void)[] | undefined;

  async function forward(incoming: IncomingMessage, outgoing: ServerResponse): Promise<void> {
    const { method = "GET", url = "", headers } = incoming;
    const call = `${method} ${url}`;
    relay.calls.push(call);
    const fate = relay.fate(call);
    if (fate === "ignore") return;
    const body = await buffer(incoming);
    if (url.includes("watch=true")) {
      watches.add(outgoing);
      if (held) await new Promise<void>((resume) => held?.push(resume));
    }
    const onward = request(upstream?.server + url, { ...tls, method, headers: { ...headers, host: "localhost" } });
    outgoing.on("close", () => outgoing.writableEnded || onward.destroy());
    const [reply] = await once(onward.on("error", () => outgoing.destroy()).end(body), "response");
    if (fate === "lose-reply") return void outgoing.destroy();
    outgoing.writeHead(reply.statusCode, reply.headers).flushHeaders();
    reply.on("error", () => outgoing.destroy()).pipe(outgoing);
  }

  const port = await listen(
    createServer((from, to) => void forward(from, to).catch(() => to.destroy())),
    [],
    atEnd,
  );
  const credentials = cachedCredentials(async () => ({}));
  const relay = {
    client: new Client({ server: `http://127.0.0.1:${port}`, namespace, credentials }),
    calls: [] as string[],
    fate: (_call: string): Fate => "pass",
    writes: () => relay.calls.filter((call) => !call.startsWith("GET")),
    /** Cuts every watch, and keeps new ones waiting until the result is called. */
    holdWatches(): () => void {
      held = [];
      for (const watch of watches) watch.destroy();
      return () => {
        for (const resume of held ?? []) resume();
        held = undefined;
      };
    },
  };
  return relay;
}

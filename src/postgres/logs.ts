import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import type { Client } from "../kube/client.ts";
import { messageOf } from "../kube/errors.ts";
import { Pod } from "../kube/generated/core.ts";
import type { ObjectKey, Stored } from "../kube/kind.ts";
import type { Call } from "../kube/transport.ts";
import { memberNamed, readOverview } from "./overview.ts";

export interface LogOptions {
  readonly instance?: string | undefined;
  readonly follow?: boolean | undefined;
  /** The parameters of the API server's `pods/log`. */
  readonly query: Call["query"];
  readonly print: (line: string) => void;
  readonly warn: (message: string) => void;
}

interface Line {
  /** The kubelet writes times at a fixed width, so they sort as text. */
  readonly time: string;
  readonly pod: string;
  readonly text: string;
}

/** Prints the logs of a Cluster's instances as one. An instance that cannot be read does not hide the others. */
export async function printLogs(client: Client, key: ObjectKey, options: LogOptions): Promise<void> {
  const { instance, follow, query, warn } = options;
  const first = await readOverview(client, key);
  const only = instance === undefined ? undefined : memberNamed(first, instance).name;
  const chosen = (pods: readonly Stored<Pod>[]) => pods.filter(({ metadata }) => !only || metadata.name === only);
  const print = ({ pod, text }: Line): void => options.print(only ? text : `${pod} ${text}`);
  const failed =
    ({ metadata }: Pod) =>
    (error: unknown) =>
      warn(`${metadata.name}: ${messageOf(error)}`);
  /** By the pod's UID: the time of the last line that was printed. */
  const reached = new Map<string, string>();

  const sources = await Promise.all(
    chosen(first.pods).map(async (pod) => {
      const lines = linesOf(client, pod, query);
      return { pod, lines, next: await lines.next().catch(failed(pod)) };
    }),
  );
  if (!follow && !sources.some(({ next }) => next))
    throw new Error(`no log of ${only ?? `Cluster ${key.name}`} can be read`);
  for (;;) {
    const [earliest] = sources
      .flatMap((source) => (source.next && !source.next.done ? [{ source, line: source.next.value }] : []))
      .sort((one, other) => (one.line.time < other.line.time ? -1 : 1));
    if (!earliest) break;
    const { source, line } = earliest;
    print(line);
    reached.set(source.pod.metadata.uid, line.time);
    source.next = await source.lines.next().catch(failed(source.pod));
  }

  const followed = new Set<string>();
  const old = new Set(first.pods.map(({ metadata }) => metadata.uid));
  async function pursue(pod: Stored<Pod>): Promise<void> {
    const { uid } = pod.metadata;
    const sinceTime = reached.get(uid);
    const from = sinceTime ? { sinceTime } : old.has(uid) ? query : {};
    for await (const line of linesOf(client, pod, { ...from, follow: true })) {
      // The API server rounds `sinceTime` down to a second.
      if (sinceTime && line.time <= sinceTime) continue;
      print(line);
      reached.set(uid, line.time);
    }
  }
  for (; follow; await sleep(2000)) {
    for (const pod of chosen((await readOverview(client, key)).pods)) {
      const { uid } = pod.metadata;
      if (followed.has(uid) || !pod.status?.containerStatuses?.some(({ state }) => state?.running)) continue;
      followed.add(uid);
      void pursue(pod)
        .catch(failed(pod))
        .finally(() => followed.delete(uid));
    }
  }
}

async function* linesOf(client: Client, { metadata }: Pod, query: Call["query"]): AsyncGenerator<Line, void> {
  const path = client.pathOf(Pod, metadata, "log");
  const input = await client.transport.open({
    path,
    query: { ...query, container: "postgres", timestamps: true },
    accept: "*/*",
  });
  for await (const line of createInterface({ input })) {
    const end = line.indexOf(" ");
    yield { time: line.slice(0, end), pod: metadata.name, text: line.slice(end + 1) };
  }
}

import type { Client } from "../../kube/client.ts";
import type { Kind, ObjectOf, Stored } from "../../kube/kind.ts";
import { watch } from "../../kube/watch.ts";

export interface Simulation {
  readonly client: Client;
  readonly signal: AbortSignal;
  readonly onError: (error: unknown) => void;
}

interface Follower<T> {
  readonly fieldSelector?: string;
  changed(object: T): void;
  deleted(object: T): void;
}

/** Keeps a kind's objects by UID, and tells of each change. `listed` resolves after the first of them were told. */
export function follow<K extends Kind>(
  { client, signal, onError }: Simulation,
  kind: K,
  { fieldSelector, changed, deleted }: Follower<Stored<ObjectOf<K>>>,
): { readonly objects: ReadonlyMap<string, Stored<ObjectOf<K>>>; readonly listed: Promise<void> } {
  const objects = new Map<string, Stored<ObjectOf<K>>>();
  function put(object: Stored<ObjectOf<K>>): void {
    objects.set(object.metadata.uid, object);
    changed(object);
  }
  function drop(object: Stored<ObjectOf<K>>): void {
    objects.delete(object.metadata.uid);
    deleted(object);
  }
  async function run(onListed: () => void): Promise<void> {
    for await (const event of watch(client, kind, { fieldSelector, signal })) {
      if (event.type === "failed") onError(event.error);
      if (event.type === "changed") put(event.object);
      if (event.type === "deleted") drop(event.object);
      if (event.type !== "listed") continue;
      const present = new Set(event.objects.map(({ metadata }) => metadata.uid));
      for (const [uid, object] of objects) if (!present.has(uid)) drop(object);
      for (const object of event.objects) put(object);
      onListed();
    }
  }
  return { objects, listed: new Promise((resolve) => void run(resolve).catch(onError).finally(resolve)) };
}

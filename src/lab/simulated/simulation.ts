import type { Client } from "../../kube/client.ts";
import { isApiError, messageOf } from "../../kube/errors.ts";
import { isKind, type Kind, type ObjectOf, type Stored } from "../../kube/kind.ts";
import type { Query } from "../../sdk/context.ts";
import { Informer } from "../../sdk/informer.ts";
import type { Logger } from "../../sdk/log.ts";
import { Queue } from "../../sdk/queue.ts";

export interface Simulation {
  readonly client: Client;
  readonly signal: AbortSignal;
  readonly log: Logger;
}

/** A kind's objects, kept current by one watch until the simulation ends. */
export function follow<K extends Kind>(
  { client, signal, log }: Simulation,
  kind: K,
  onChange: (before: Stored<ObjectOf<K>> | undefined, after: Stored<ObjectOf<K>> | undefined) => void,
) {
  const informer = new Informer(kind);
  const ofKind = (object: Stored | undefined): object is Stored<ObjectOf<K>> => !!object && isKind(object, kind);
  const typed = (object: Stored | undefined) => (ofKind(object) ? object : undefined);
  informer.store.listen((before, after) => onChange(typed(before), typed(after)));
  return {
    listed: Promise.race([informer.synced, informer.run(client, signal, log)]),
    get: (key: string) => typed(informer.store.get(key)),
    list: (query: Query) => informer.store.list(query).filter(ofKind),
    saw: (object: Stored) => informer.saw(object),
  };
}

/** A queue that opens once `listed` resolves, and closes when the simulation ends. */
export function workAfter(
  { signal, log }: Simulation,
  listed: Promise<void>,
  workers: number,
  work: (key: string) => Promise<void>,
): Queue {
  const queue = new Queue(async (key) => {
    if (signal.aborted) return;
    try {
      await work(key);
    } catch (error) {
      // A conflict only means that the object changed meanwhile.
      if (!signal.aborted && !isApiError(error, 404, 409)) log.warn({ key, error: messageOf(error) }, "will retry");
      throw error;
    }
  }, workers);
  void listed.then(() => queue.start());
  return queue;
}

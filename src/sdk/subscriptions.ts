import { keyOf, type Stored } from "../kube/kind.ts";
import type { Query } from "./context.ts";
import { addTo, entryFor, indexValue, matchesQuery, removeFrom } from "./store.ts";

interface Subscription {
  readonly reader: string;
  readonly topic: string;
  readonly query: Query;
}

/** Which of a controller's objects read what, of one kind. A change looks only at the readers it may concern. */
export class Subscriptions {
  readonly #byTopic = new Map<string, Set<Subscription>>();
  readonly #byReader = new Map<string, Set<Subscription>>();
  readonly #indexes = new Set<string>();

  toObject(reader: string, key: string): void {
    this.#add({ reader, topic: `key=${key}`, query: {} });
  }

  toQuery(reader: string, query: Query): void {
    const entry = entryFor(query);
    if (entry) this.#indexes.add(entry.index);
    this.#add({ reader, topic: entry ? `${entry.index}=${entry.value}` : "all", query });
  }

  clear(reader: string): void {
    for (const entry of this.#byReader.get(reader) ?? []) removeFrom(this.#byTopic, entry.topic, entry);
    this.#byReader.delete(reader);
  }

  readersOf(object: Stored): string[] {
    const indexed = [...this.#indexes].map((index) => `${index}=${indexValue(index, object)}`);
    return ["all", `key=${keyOf(object.metadata)}`, ...indexed]
      .flatMap((topic) => [...(this.#byTopic.get(topic) ?? [])])
      .filter(({ query }) => matchesQuery(object, query))
      .map(({ reader }) => reader);
  }

  #add(subscription: Subscription): void {
    addTo(this.#byTopic, subscription.topic, subscription);
    addTo(this.#byReader, subscription.reader, subscription);
  }
}

import type { Client } from "../../kube/client.ts";
import { mayPass } from "../../kube/errors.ts";
import { ConfigMap, Secret } from "../../kube/generated/core.ts";

export type ReadKey = (
  kind: "Secret" | "ConfigMap",
  reference: { readonly name: string; readonly key: string },
) => Promise<string>;

/** The operator grants the right to these objects by name, for as long as the Cluster needs them. */
export function keyReader(client: Client, namespace: string, signal?: AbortSignal): ReadKey {
  return async (kind, { name, key }) => {
    const options = { signal, timeoutMs: 5000 };
    const object = await client.get(kind === "Secret" ? Secret : ConfigMap, { namespace, name }, options);
    const value = object?.data?.[key];
    if (value === undefined) throw new Error(`the ${kind} ${name} ${object ? `has no key ${key}` : "does not exist"}`);
    return kind === "Secret" ? Buffer.from(value, "base64").toString() : value;
  };
}

const freshMs = 20_000;

/** For keys that are needed all the time. Without the API server, it gives the last that it knew. */
export function cachingReader(client: Client, namespace: string): ReadKey {
  const read = keyReader(client, namespace);
  const known = new Map<string, { readonly value: string; readonly at: number }>();
  return async (kind, reference) => {
    const id = JSON.stringify([kind, reference.name, reference.key]);
    const last = known.get(id);
    if (last && performance.now() - last.at < freshMs) return last.value;
    const value = await read(kind, reference).catch((error: unknown) => {
      if (last && mayPass(error)) return last.value;
      throw error;
    });
    known.set(id, { value, at: performance.now() });
    return value;
  };
}

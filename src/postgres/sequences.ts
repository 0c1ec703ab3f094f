import { setTimeout as sleep } from "node:timers/promises";
import { Subscription, syncSequencesAnnotation } from "../kinds/logical-replication.ts";
import type { Client } from "../kube/client.ts";
import type { ObjectKey } from "../kube/kind.ts";
import type { OperationOptions } from "./operations.ts";

/** Has the subscriber's primary copy the publisher's sequences, as the last step of a move between Clusters. */
export async function syncSequences(
  client: Client,
  { name: cluster, namespace = client.namespace }: ObjectKey,
  name: string,
  { timeoutMs, tell }: OperationOptions,
): Promise<void> {
  const [key, request] = [{ namespace, name }, new Date().toISOString()];
  if ((await client.get(Subscription, key))?.spec.cluster.name !== cluster) {
    throw new Error(`Cluster ${cluster} has no Subscription ${name} in namespace ${namespace}`);
  }
  await client.patch(Subscription, key, { metadata: { annotations: { [syncSequencesAnnotation]: request } } });
  if (timeoutMs === undefined) return;
  const deadline = performance.now() + timeoutMs;
  for (let told: string | undefined; ; await sleep(250)) {
    const { sequencesSynced, message } = (await client.get(Subscription, key))?.status ?? {};
    if (sequencesSynced === request) return tell("The sequences are level with the publisher's");
    if (performance.now() >= deadline) {
      throw new Error(
        `the sequences are not copied after ${timeoutMs / 1000} s, and the request stands (${message ?? "no answer"})`,
      );
    }
    if (message && message !== told) tell(`  ${message}`);
    told = message;
  }
}

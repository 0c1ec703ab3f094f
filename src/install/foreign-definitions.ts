import type { Client } from "../kube/client.ts";
import { CustomResourceDefinition } from "../kube/generated/apiextensions.ts";
import type { KubeObject } from "../kube/kind.ts";
import { isOurDefinition } from "../storage/snapshot/definitions.ts";

/** Leaves out the snapshot API's CRDs where somebody else has installed them. */
export async function unlessForeign(client: Client, objects: readonly KubeObject[]): Promise<KubeObject[]> {
  const foreign = new Set<KubeObject>();
  for (const definition of objects.filter(isOurDefinition)) {
    const installed = await client.get(CustomResourceDefinition, definition.metadata);
    if (installed && !isOurDefinition(installed)) foreign.add(definition);
  }
  return objects.filter((object) => !foreign.has(object));
}

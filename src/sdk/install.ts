import { setTimeout as sleep } from "node:timers/promises";
import type { Client } from "../kube/client.ts";
import { messageOf } from "../kube/errors.ts";
import { CustomResourceDefinition } from "../kube/generated/apiextensions.ts";
import { isKind, type Kind, type KubeObject, keyOf } from "../kube/kind.ts";
import { trueCondition } from "./resource.ts";
import { idOf } from "./scope.ts";

const establishedWithinMs = 60_000;

/** Applies objects of any kind in order, by server-side apply. Each CRD is served before the next other object goes. */
export async function install(client: Client, objects: readonly KubeObject[], signal?: AbortSignal): Promise<void> {
  const kinds = new Map<string, Kind>();
  const unserved: CustomResourceDefinition[] = [];
  const served = () => Promise.all(unserved.splice(0).map((crd) => untilServed(client, crd, signal)));
  for (const object of objects) {
    if (!isKind(object, CustomResourceDefinition)) await served();
    try {
      const kind = kinds.get(idOf(object)) ?? (await client.discover(object.apiVersion, object.kind, { signal }));
      if (!kind) throw new Error(`the cluster does not serve this kind in ${object.apiVersion}`);
      kinds.set(idOf(object), kind);
      await client.apply(kind, object, { signal });
    } catch (error) {
      throw new Error(`${object.kind} ${keyOf(object.metadata)}: ${messageOf(error)}`, { cause: error });
    }
    if (isKind(object, CustomResourceDefinition)) unserved.push(object);
  }
  await served();
}

async function untilServed(client: Client, crd: CustomResourceDefinition, signal?: AbortSignal): Promise<void> {
  const { group, versions, names } = crd.spec;
  const deadlineMs = performance.now() + establishedWithinMs;
  for (;;) {
    const stored = await client.get(CustomResourceDefinition, crd.metadata, { signal });
    const established = trueCondition(stored, "Established");
    if (established && (await client.discover(`${group}/${versions[0]?.name}`, names.kind, { signal }))) return;
    if (performance.now() > deadlineMs) {
      const why = stored?.status?.conditions?.find(({ status }) => status === "False")?.message ?? "no reason given";
      throw new Error(`CustomResourceDefinition ${crd.metadata.name} is not served: ${why}`);
    }
    await sleep(50, undefined, { signal });
  }
}

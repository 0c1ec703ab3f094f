import type { Cluster } from "../../kinds/cluster.ts";
import { sizeOf } from "../../kinds/cluster-storage.ts";
import { messageOf } from "../../kube/errors.ts";
import { ConfigMap, PersistentVolumeClaim, Pod, Secret, ServiceAccount } from "../../kube/generated/core.ts";
import { PodDisruptionBudget } from "../../kube/generated/policy.ts";
import { Role, RoleBinding } from "../../kube/generated/rbac.ts";
import type { DraftOf, Stored } from "../../sdk/index.ts";
import { authorityData } from "../authority-object.ts";
import { secretsFor } from "../backup/control/orders.ts";
import { instancesToKeep } from "./budget.ts";
import { grownBytes } from "./growth.ts";
import { inheritancePatch } from "./inherited-metadata.ts";
import type { Change } from "./intent.ts";
import { type ClusterContext, findOwned, ownedObjects } from "./kinds.ts";
import { budgetOf, claimOf, roleBindingOf, roleOf, serviceAccountOf } from "./objects.ts";
import { type Observed, sharesNodeAnnotation } from "./observed.ts";
import { keepServices } from "./services.ts";

/** The writes that keep up what a Cluster's instances run among. None depends on another. */
export function upkeep(
  cluster: Stored<Cluster>,
  podNames: readonly string[],
  observed: Observed,
  context: ClusterContext,
): Promise<unknown>[] {
  const { apply, remove } = context;
  const budgets =
    cluster.spec.enablePDB === false
      ? ownedObjects(cluster, PodDisruptionBudget, context).map((budget) => remove(PodDisruptionBudget, budget))
      : [apply(PodDisruptionBudget, budgetOf(cluster, instancesToKeep(observed)))];
  // A binding made first would hand our Role to somebody else's ServiceAccount, or the reverse.
  const rights = Promise.all([
    cluster.spec.serviceAccountName ?? apply(ServiceAccount, serviceAccountOf(cluster)),
    apply(Role, roleOf(cluster, podNames, secretsFor(observed.settings))),
  ]);
  return [rights.then(() => apply(RoleBinding, roleBindingOf(cluster))), ...keepServices(cluster, context), ...budgets];
}

/** These kinds are made once, not applied. It follows a reconcile's other writes, which it would otherwise void. */
export function passOnMetadata(cluster: Stored<Cluster>, context: ClusterContext): Promise<unknown>[] {
  return [Pod, PersistentVolumeClaim, Secret, ConfigMap].flatMap((kind) =>
    ownedObjects(cluster, kind, context).flatMap((object) => {
      const patch = inheritancePatch(cluster, object);
      return patch ? [context.patch(kind, object, patch)] : [];
    }),
  );
}

export async function createClaim(
  cluster: Stored<Cluster>,
  serial: number,
  context: ClusterContext,
  { annotations, snapshot }: { readonly annotations?: Readonly<Record<string, string>>; readonly snapshot?: string },
) {
  const bytes = grownBytes(cluster, "storage", ownedObjects(cluster, PersistentVolumeClaim, context));
  const { metadata, spec } = claimOf(cluster, serial, bytes, snapshot);
  const draft = { metadata: { ...metadata, annotations: { ...metadata.annotations, ...annotations } }, spec };
  const existing = await findOwned(cluster, PersistentVolumeClaim, draft.metadata.name, context);
  return existing ?? context.create(PersistentVolumeClaim, draft);
}

async function checkAdmissible(pod: DraftOf<typeof Pod>, { client, signal }: ClusterContext): Promise<void> {
  const metadata = { ...pod.metadata, name: `${pod.metadata.name}-trial` };
  await client.create(Pod, { ...pod, metadata }, { dryRun: true, signal }).catch((error: unknown) => {
    // The old pod still counts against a quota, and will not once it is gone.
    if (messageOf(error).includes("exceeded quota")) return;
    throw new Error(`${pod.metadata.name} is kept, since its replacement would be refused: ${messageOf(error)}`);
  });
}

export async function perform(
  change: Change,
  cluster: Stored<Cluster>,
  authority: Stored<ConfigMap>,
  context: ClusterContext,
): Promise<void> {
  const { create, patch, remove, event } = context;
  switch (change.do) {
    case "record":
      await patch(ConfigMap, authority, { data: authorityData(change.record) });
      return change.why ? event("InstanceChange", change.why) : undefined;
    case "create-claim":
      return void (await createClaim(cluster, change.serial, context, change));
    case "annotate-claim":
      await patch(PersistentVolumeClaim, change.instance.claim, { metadata: { annotations: change.annotations } });
      return change.warning && event(change.warning.reason, change.warning.message, { warning: true });
    case "annotate-pod":
      return void (await patch(Pod, change.pod, { metadata: { annotations: change.annotations } }, { blind: true }));
    case "grow-claim": {
      const resources = { requests: { storage: sizeOf(cluster.spec.storage) } };
      return void (await patch(PersistentVolumeClaim, change.instance.claim, { spec: { resources } }));
    }
    case "delete-claim":
      await remove(PersistentVolumeClaim, change.instance.claim);
      return event("DeletedVolume", `the claim ${change.instance.name} is deleted`);
    case "share-node": {
      const annotations = { [sharesNodeAnnotation]: "true" };
      await patch(PersistentVolumeClaim, change.instance.claim, { metadata: { annotations } });
      const message = `no node of its own came for ${change.instance.name}, so it may share one with another instance`;
      return event("SharingNode", message, { warning: true });
    }
    case "create-pod":
      await create(Pod, change.instance.wantedPod);
      return event("CreatedPod", `the pod ${change.instance.name} is created`);
    case "label-pod":
      return void (await patch(Pod, change.pod, change.patch));
    case "delete-pod":
      if (change.successor) await checkAdmissible(change.successor, context);
      // Only as it was seen: a pod that has since changed its role or its health needs another look.
      await remove(Pod, change.pod, {
        resourceVersion: change.pod.metadata.resourceVersion,
        gracePeriodSeconds: change.force ? 0 : undefined,
      });
      return event("DeletedPod", `the pod ${change.pod.metadata.name} is deleted, since ${change.why}`);
  }
}

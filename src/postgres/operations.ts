/** What a person does to a running Cluster. Each asks through an annotation, as a manifest could, and then waits. */

import { setTimeout as sleep } from "node:timers/promises";
import { Cluster } from "../kinds/cluster.ts";
import { clusterPhases, hibernationCondition, walClaimName } from "../kinds/cluster-names.ts";
import {
  everyInstance,
  fencedNames,
  isHibernating,
  isPaused,
  operationAnnotations,
} from "../kinds/cluster-operations.ts";
import type { Client } from "../kube/client.ts";
import { isApiError } from "../kube/errors.ts";
import { PersistentVolumeClaim, Pod } from "../kube/generated/core.ts";
import type { ObjectKey } from "../kube/kind.ts";
import { trueCondition } from "../sdk/index.ts";
import { swapAuthority } from "./authority-object.ts";
import { isReady, reportOf } from "./controller/observed.ts";
import { memberNamed, type Overview, readOverview } from "./overview.ts";
import { revised } from "./protocol/authority.ts";
import { fencedReport, isFenced } from "./protocol/fenced.ts";

export interface OperationOptions {
  /** Undefined returns as soon as the request is made. */
  readonly timeoutMs: number | undefined;
  readonly tell: (message: string) => void;
}

/** Replaces every pod in turn, the primary's last. */
export async function restartCluster(client: Client, key: ObjectKey, options: OperationOptions): Promise<void> {
  const before = await readOverview(client, key);
  refuseStopped(before);
  await annotate(client, key, () => ({ [operationAnnotations.restartedAt]: new Date().toISOString() }));
  const alone = before.cluster.spec.instances === 1;
  options.tell(
    alone
      ? "Restarting the only instance, which is down meanwhile"
      : "Restarting the replicas, and then the primary after a switchover",
  );
  const old = new Set(before.pods.map(({ metadata }) => metadata.uid));
  const isOld = ({ metadata }: Overview["pods"][number]): boolean => old.has(metadata.uid);
  const last = await until(client, key, options, "the restart", ({ cluster, pods }) => {
    const { phase, currentPrimary } = cluster.status ?? {};
    if (!pods.every(isReady)) return false;
    const left = pods.filter(isOld).map(({ metadata }) => metadata.name);
    return phase === clusterPhases.awaitingUser
      ? left.join() === currentPrimary
      : phase === clusterPhases.healthy && left.length === 0;
  });
  if (last) options.tell(last.cluster.status?.phaseReason ?? "Every instance has restarted");
}

/** A primary that waits for new settings restarts in place. Any other instance gets a new pod. */
export async function restartInstance(
  client: Client,
  key: ObjectKey,
  instance: string,
  options: OperationOptions,
): Promise<void> {
  const before = await readOverview(client, key);
  const { cluster, record, object, pods } = before;
  const { id, name } = memberNamed(before, instance);
  refuseStopped(before);
  const pod = pods.find(({ metadata }) => metadata.name === name);
  if (!pod) throw new Error(`${name} has no pod: ${cluster.status?.phaseReason ?? "is the operator running?"}`);
  const { needsRestart, settings } = reportOf(pod) ?? {};
  const inPlace = id === record.primary && needsRestart && settings !== undefined;
  if (inPlace) {
    const asked = await swapAuthority(client, object, revised(record, { restart: { instance: id, settings } }), 10_000);
    if (!asked) return restartInstance(client, key, instance, options);
    options.tell(`Restarting PostgreSQL on ${name}, which stays the primary`);
  } else {
    if (id === record.primary) await refuseGoingClaim(client, pod.metadata);
    await client.delete(Pod, pod.metadata, { uid: pod.metadata.uid });
    const handsOver = id === record.primary && record.enabled.voters.length > 0;
    options.tell(`Replacing the pod ${name}${handsOver ? ", which hands over to a replica as it stops" : ""}`);
  }
  const done = await until(client, key, options, `the restart of ${name}`, (now) =>
    now.pods.some((each) => {
      if (each.metadata.name !== name || !isReady(each)) return false;
      return inPlace
        ? reportOf(each)?.needsRestart === false && reportOf(each)?.state === "serving"
        : each.metadata.uid !== pod.metadata.uid;
    }),
  );
  if (done) options.tell(`${name} has restarted`);
}

export async function hibernate(client: Client, key: ObjectKey, on: boolean, options: OperationOptions): Promise<void> {
  await annotate(client, key, () => ({ [operationAnnotations.hibernation]: on ? "on" : "off" }));
  const done = await until(client, key, options, on ? "hibernation" : "waking", ({ cluster }) =>
    on ? trueCondition(cluster, hibernationCondition) !== undefined : cluster.status?.phase === clusterPhases.healthy,
  );
  if (done)
    options.tell(on ? `${key.name} hibernates: its pods are gone, and its volumes stay` : `${key.name} is awake`);
}

/** `instances` are names, numbers or `*`. */
export async function fence(
  client: Client,
  key: ObjectKey,
  on: boolean,
  instances: readonly string[],
  options: OperationOptions,
): Promise<void> {
  const before = await readOverview(client, key);
  if (isHibernating(before.cluster)) refuseStopped(before);
  const all = instances.includes(everyInstance);
  const names = all
    ? before.instances.map(({ name }) => name)
    : instances.map((each) => memberNamed(before, each).name);
  await annotate(client, key, (cluster) => {
    const listed = fencedNames(cluster) ?? [];
    const now = listed.includes(everyInstance) && !on ? before.instances.map(({ name }) => name) : listed;
    const next = on ? [...new Set([...now, ...names])].sort() : all ? [] : now.filter((name) => !names.includes(name));
    const value = on && (all || next.includes(everyInstance)) ? [everyInstance] : next;
    return { [operationAnnotations.fencedInstances]: value.length > 0 ? JSON.stringify(value) : null };
  });
  const primary = before.instances.find(({ id }) => id === before.record.primary)?.name;
  if (on && primary && names.includes(primary)) {
    options.tell(`${primary} is the primary: until the fence is lifted, nothing can write and no replica takes over`);
  }
  const done = await until(client, key, options, "the fence", ({ record, instances }) =>
    instances
      .filter(({ name }) => names.includes(name))
      .every(({ id, detail }) => isFenced(record, id) === on && (detail === fencedReport) === on),
  );
  if (done) options.tell(`${on ? "Fenced" : "No longer fenced"}: ${names.join(", ")}`);
}

async function refuseGoingClaim(client: Client, { namespace, name: instance }: ObjectKey): Promise<void> {
  for (const name of [instance, walClaimName(instance)]) {
    if (!(await client.get(PersistentVolumeClaim, { namespace, name }))?.metadata.deletionTimestamp) continue;
    throw new Error(
      `the claim ${name} is being deleted and would go with its pod; wait until another instance has taken over`,
    );
  }
}

function refuseStopped({ cluster }: Overview): void {
  const { name } = cluster.metadata;
  if (isHibernating(cluster))
    throw new Error(`Cluster ${name} hibernates; wake it with: amarre pg hibernate off ${name}`);
  refusePaused(cluster);
}

function refusePaused(cluster: Cluster): void {
  if (!isPaused(cluster)) return;
  throw new Error(
    `Cluster ${cluster.metadata.name} is paused; remove its annotation ${operationAnnotations.reconciliationLoop}`,
  );
}

/** A compare-and-swap, so that two people who fence at once both have their way. */
async function annotate(
  client: Client,
  key: ObjectKey,
  change: (cluster: Cluster) => Record<string, string | null>,
): Promise<void> {
  for (;;) {
    const { cluster } = await readOverview(client, key);
    refusePaused(cluster);
    const metadata = { resourceVersion: cluster.metadata.resourceVersion, annotations: change(cluster) };
    try {
      return void (await client.patch(Cluster, cluster.metadata, { metadata }));
    } catch (error) {
      if (!isApiError(error, 409)) throw error;
    }
  }
}

async function until(
  client: Client,
  key: ObjectKey,
  { timeoutMs, tell }: OperationOptions,
  what: string,
  isDone: (overview: Overview) => boolean,
): Promise<Overview | undefined> {
  if (timeoutMs === undefined) return undefined;
  const deadline = performance.now() + timeoutMs;
  for (let told: string | undefined; ; await sleep(500)) {
    const overview = await readOverview(client, key);
    if (isDone(overview)) return overview;
    const { phase = "is the operator running?", phaseReason } = overview.cluster.status ?? {};
    if (performance.now() >= deadline) {
      throw new Error(
        `${what} is not done after ${timeoutMs / 1000} s, and the request stands (${phaseReason ?? phase})`,
      );
    }
    if (phaseReason && phaseReason !== told) tell(`  ${phaseReason}`);
    told = phaseReason ?? told;
  }
}

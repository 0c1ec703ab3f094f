/** The status and the deletion of the objects that declare what PostgreSQL holds. Their Cluster's primary does the work. */
import { Cluster } from "../../kinds/cluster.ts";
import { certificateSecrets } from "../../kinds/cluster-access.ts";
import { clusterNames } from "../../kinds/cluster-names.ts";
import { isPaused } from "../../kinds/cluster-operations.ts";
import { isReplicaCluster } from "../../kinds/cluster-recovery.ts";
import { Database } from "../../kinds/database.ts";
import { DatabaseRole } from "../../kinds/database-role.ts";
import { Publication, Subscription } from "../../kinds/logical-replication.ts";
import { messageOf } from "../../kube/errors.ts";
import { Pod, Secret } from "../../kube/generated/core.ts";
import { type Context, controller, isApiError, type Stored } from "../../sdk/index.ts";
import { isOwnedBy } from "../controller/kinds.ts";
import { keepCertificate } from "./certificates.ts";
import type { Outcome } from "./declaration.ts";
import { type Declared, dropsOnDeletion, ordersLimit, subjectOf, unsupportedIn } from "./orders.ts";
import { accessReportOf, declaredOrders, InstancePod } from "./reports.ts";
import { Secrets, WatchedSecret } from "./secrets.ts";

type Reader = Pick<Context<typeof Cluster | typeof Secret | typeof Pod>, "get" | "event">;

type Standing =
  /** Nothing will be done for it. */
  | { readonly is: "refused"; readonly why: string }
  | { readonly is: "waiting"; readonly why: string; readonly holds: boolean }
  | { readonly is: "answered"; readonly outcome: Outcome; readonly sequencesSynced?: string | undefined };

export const databases = controller(Database, {
  reads: [Cluster, WatchedSecret, InstancePod],
  finalizer: "cnpg.io/deleteDatabase",
  reconcile(database, context) {
    const standing = standingOf(database, context);
    const parts = standing.is === "answered" ? partsOf(database, standing.outcome) : {};
    return { status: { ...statusOf(database, standing, context), ...parts } };
  },
  finalize,
});

export const databaseRoles = controller(DatabaseRole, {
  owns: [WatchedSecret],
  reads: [Cluster, InstancePod],
  finalizer: "cnpg.io/deleteRole",
  async reconcile(role, context) {
    const standing = standingOf(role, context);
    const version = standing.is === "answered" ? { secretResourceVersion: standing.outcome.secretVersion } : {};
    const { again, ...certificate } = await keepClientCertificate(role, standing, context);
    return { status: { ...statusOf(role, standing, context), ...version, ...certificate }, again };
  },
  finalize,
});

export const publications = controller(Publication, {
  reads: [Cluster, WatchedSecret, InstancePod],
  finalizer: "cnpg.io/deletePublication",
  reconcile: (publication, context) => ({ status: statusOf(publication, standingOf(publication, context), context) }),
  finalize,
});

export const subscriptions = controller(Subscription, {
  reads: [Cluster, WatchedSecret, InstancePod],
  finalizer: "cnpg.io/deleteSubscription",
  reconcile(subscription, context) {
    const standing = standingOf(subscription, context);
    const sequencesSynced = standing.is === "answered" ? standing.sequencesSynced : undefined;
    return { status: { ...statusOf(subscription, standing, context), ...(sequencesSynced && { sequencesSynced }) } };
  },
  finalize,
});

function standingOf(object: Declared, { get }: Reader): Standing {
  const { spec, metadata, kind } = object;
  const unsupported = unsupportedIn(object).join("; ");
  if (unsupported) return { is: "refused", why: unsupported };
  const cluster = get(Cluster, spec.cluster.name);
  if (!cluster || cluster.metadata.deletionTimestamp) {
    return { is: "refused", why: `the Cluster ${spec.cluster.name} does not exist` };
  }
  const declaration = get(Secret, clusterNames(spec.cluster.name).agent);
  const orders = declaration && isOwnedBy(cluster, declaration) ? declaredOrders(declaration) : undefined;
  const role =
    kind === "DatabaseRole"
      ? orders?.roles.find(({ name, attributes }) => attributes && name === spec.name)
      : undefined;
  const replication = orders?.replication?.find(({ name }) => name === subjectOf(object));
  const order = kind === "Database" ? orders?.databases.find(({ name }) => name === spec.name) : (role ?? replication);
  if (order && order.holder?.uid !== metadata.uid) {
    const other = order.holder ? `${kind} ${order.holder.name}` : `managed.roles of the Cluster ${spec.cluster.name}`;
    return { is: "refused", why: `${JSON.stringify(spec.name)} is already managed by ${other}` };
  }
  if (!order && orders?.full) {
    const { objects, bytes } = ordersLimit;
    return { is: "refused", why: `a Cluster takes at most ${objects} roles and databases, in ${bytes / 1000} kB` };
  }
  const name = cluster.status?.currentPrimary;
  // A deletion raises the generation too, so the answer to an earlier order is never taken for a drop.
  const current = order && order.holder?.generation === metadata.generation;
  const outcome = current && name ? accessReportOf(get(Pod, name))?.outcomes[order.digest] : undefined;
  if (!outcome) {
    const why = isPaused(cluster) ? "is paused" : isReplicaCluster(cluster) ? "is a replica" : "has yet to take it up";
    return { is: "waiting", why: `the Cluster ${spec.cluster.name} ${why}`, holds: order !== undefined };
  }
  const faults = [...(role?.fault ? [{ message: role.fault }] : []), ...(outcome.faults ?? [])];
  const sequencesSynced = faults.length === 0 ? replication?.syncSequences : undefined;
  return { is: "answered", outcome: { ...outcome, faults }, sequencesSynced };
}

function statusOf({ metadata, status }: Declared, standing: Standing, { event }: Reader) {
  if (standing.is === "waiting") {
    // What one primary has applied stands while the next looks it over.
    const stands = status?.applied && status.observedGeneration === metadata.generation;
    return stands ? {} : { applied: false, message: standing.why };
  }
  const faults = standing.is === "refused" ? [{ message: standing.why }] : (standing.outcome.faults ?? []);
  const message = faults.map(({ part, message }) => (part ? `${part}: ${message}` : message)).join("; ") || undefined;
  if (message && message !== status?.message) event("NotApplied", message, { warning: true });
  if (!message && !status?.applied) event("Applied", "PostgreSQL is as this object says");
  return { applied: !message, message, observedGeneration: metadata.generation };
}

function partsOf({ spec }: Database, { faults = [] }: Outcome) {
  const reached = spec.ensure === "present" && faults.every(({ part }) => part !== undefined);
  const of = (list: "schemas" | "extensions" | "fdws" | "servers") =>
    (reached ? spec[list] : undefined)?.map(({ name }) => {
      const message = faults.find(({ part }) => part === `${list}/${name}`)?.message;
      return { name, applied: message === undefined, message };
    });
  return { schemas: of("schemas"), extensions: of("extensions"), fdws: of("fdws"), servers: of("servers") };
}

/** The object stays until the primary has dropped what it holds. One that holds nothing goes at once. */
function finalize(object: Declared, context: Reader) {
  if (!dropsOnDeletion(object)) return {};
  const standing = standingOf(object, context);
  if (standing.is === "refused" || (standing.is === "waiting" && !standing.holds)) return {};
  if (standing.is === "answered" && !standing.outcome.faults?.length) return {};
  return { status: statusOf(object, standing, context), again: "1h" };
}

async function keepClientCertificate(
  role: Stored<DatabaseRole>,
  standing: Standing,
  context: Context<typeof Cluster, never, typeof Secret>,
): Promise<{ clientCertificate?: { expiration?: string; message?: string } | undefined; again?: number }> {
  const cluster = context.get(Cluster, role.spec.cluster.name);
  if (!cluster || standing.is === "waiting") return {};
  const [secrets, name] = [new Secrets(context, cluster, role), `${role.metadata.name}-client-cert`];
  // An object that has lost the role to another must not get a way to log in as it.
  if (!role.spec.clientCertificate?.enabled || standing.is === "refused") {
    await secrets.discard(name);
    return { clientCertificate: undefined };
  }
  const from = certificateSecrets(cluster).clientCASecret;
  await secrets.load([from, name]);
  const again = Math.min(3_600_000, secrets.lookAgainMs);
  try {
    const request = { commonName: role.spec.name, usage: "client" } as const;
    const expiry = await keepCertificate(name, from, request, { secrets, now: new Date(), event: context.event });
    return { clientCertificate: { expiration: expiry.toISOString() }, again };
  } catch (error) {
    if (isApiError(error, 404, 409)) throw error;
    return { clientCertificate: { message: messageOf(error) }, again };
  }
}

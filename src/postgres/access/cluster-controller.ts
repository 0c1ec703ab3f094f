import { Cluster } from "../../kinds/cluster.ts";
import { certificateSecrets } from "../../kinds/cluster-access.ts";
import { clusterLabels, clusterNames } from "../../kinds/cluster-names.ts";
import { isPaused } from "../../kinds/cluster-operations.ts";
import { isReplicaCluster } from "../../kinds/cluster-recovery.ts";
import { Database } from "../../kinds/database.ts";
import { DatabaseRole } from "../../kinds/database-role.ts";
import { Publication, Subscription } from "../../kinds/logical-replication.ts";
import { messageOf } from "../../kube/errors.ts";
import { Pod } from "../../kube/generated/core.ts";
import { Role, RoleBinding } from "../../kube/generated/rbac.ts";
import { type ConditionUpdate, controller, isApiError, only } from "../../sdk/index.ts";
import { isOwnedBy } from "../controller/kinds.ts";
import { type Issuer, renewEarlyMs, serverHosts } from "./certificates.ts";
import { keepLogin } from "./login-secrets.ts";
import { type Login, ownerLogin, superuserLogin } from "./logins.ts";
import { ordersOf } from "./orders.ts";
import { certificateWait, laggard, roleWait } from "./readiness.ts";
import { accessReportOf, clusterScope, declaredOrders, declaredTls, InstancePod } from "./reports.ts";
import { grantSecrets } from "./rights.ts";
import { nextRotation, rotationAnnotation } from "./rotation-schedule.ts";
import { Secrets, WatchedSecret } from "./secrets.ts";
import { credentialReasons, managedRolesStatus } from "./status.ts";
import { nextTls } from "./trust.ts";
import { wantedTls } from "./wanted-tls.ts";

const hourMs = 3_600_000;
const granted = { ...clusterScope, verbs: ["create", "patch"] } as const;

/** Keeps a Cluster's Secrets, and declares its certificates, roles and databases to its agents. */
export const credentials = controller(Cluster, {
  name: "credentials",
  owns: [WatchedSecret, only(Role, granted), only(RoleBinding, granted)],
  reads: [InstancePod, Database, DatabaseRole, Publication, Subscription],
  filter: (cluster) => !isPaused(cluster),
  async reconcile(cluster, context) {
    const [names, now] = [clusterNames(cluster.metadata.name), new Date()];
    const fields = { "spec.cluster.name": cluster.metadata.name };
    const [roles, databases] = [context.list(DatabaseRole, { fields }), context.list(Database, { fields })];
    const labels = { [clusterLabels.cluster]: cluster.metadata.name };
    const pods = context.list(Pod, { labels }).filter((pod) => isOwnedBy(cluster, pod));
    const secrets = new Secrets(context, cluster, cluster);
    await secrets.load(secretNamesOf(cluster, roles));
    const issuer = { secrets, now, event: context.event };
    const faults = new Faults();

    const declaration = await faults.catch(() => secrets.own(names.agent));
    const current = declaredTls(declaration);
    const { tls: wanted, expirations = {} } = (await faults.catch(() => wantedTls(cluster, issuer))) ?? {};
    const { logins, rotations } = await keepLogins(cluster, issuer, faults);
    const tls = wanted ? nextTls(current, wanted, !current || !laggard(pods, current)) : current;
    const previous = declaredOrders(declaration);
    const replication = [...context.list(Publication, { fields }), ...context.list(Subscription, { fields })];
    const orders = ordersOf({
      cluster,
      logins,
      roles,
      databases,
      replication,
      previous,
      secret: (name) => secrets.get(name),
    });
    if (tls) {
      await faults.catch(async () => {
        const content = { tls: JSON.stringify(tls), orders: JSON.stringify(orders) };
        await secrets.keep(names.agent, { type: "amarre.dev/agent", fields: content });
        await grantSecrets(cluster, orders, context);
      });
    }

    const primary = pods.find(({ metadata }) => metadata.name === cluster.status?.currentPrimary);
    const waiting =
      (tls && certificateWait(pods, tls, wanted)) ??
      (isReplicaCluster(cluster) ? undefined : roleWait(primary, orders));
    const why = faults.messages.join("; ");
    if (why) context.event("CredentialsUnusable", why, { warning: true });
    const CredentialsReady: ConditionUpdate = why
      ? { status: false, reason: credentialReasons.unusable, message: why }
      : { status: !waiting, reason: waiting ? credentialReasons.pending : credentialReasons.ready, message: waiting };
    const dates = Object.entries(expirations);
    for (const [name, date] of dates.filter(([, date]) => date.getTime() - now.getTime() < renewEarlyMs)) {
      const message = `the certificate in the Secret ${name} expires at ${date.toISOString()}; replace it`;
      context.event("CertificateExpiring", message, { warning: true });
    }
    const certificates = {
      ...certificateSecrets(cluster),
      serverAltDNSNames: cluster.spec.certificates?.serverTLSSecret ? undefined : serverHosts(cluster),
      expirations: Object.fromEntries(dates.map(([name, date]) => [name, date.toISOString()])),
    };
    const report = accessReportOf(primary);
    // While one primary takes over from another, what was last known stands.
    const heard = Object.keys(report?.outcomes ?? {}).length > 0 || !cluster.status?.managedRolesStatus;
    const dueMs = rotations.map((date) => Math.max(0, date.getTime() - now.getTime()));
    return {
      status: {
        ...(wanted && { certificates }),
        ...(heard && { managedRolesStatus: managedRolesStatus(orders, report) }),
      },
      conditions: { CredentialsReady },
      again: Math.min(why ? 10_000 : hourMs, secrets.lookAgainMs, ...dueMs),
    };
  },
});

/** One bad Secret must not hold up what does not depend on it. */
class Faults {
  readonly messages: string[] = [];

  async catch<T>(attempt: () => T | Promise<T>): Promise<T | undefined> {
    try {
      return await attempt();
    } catch (error) {
      // A lost race is no fault: the reconcile starts again.
      if (isApiError(error, 404, 409)) throw error;
      if (!this.messages.includes(messageOf(error))) this.messages.push(messageOf(error));
      return undefined;
    }
  }
}

function loginsOf(cluster: Cluster): Login[] {
  return [ownerLogin(cluster), superuserLogin(cluster)].filter((login) => login !== undefined);
}

function secretNamesOf(cluster: Cluster, roles: readonly DatabaseRole[]): string[] {
  const declared = [...(cluster.spec.managed?.roles ?? []), ...roles.map(({ spec }) => spec)];
  return [
    clusterNames(cluster.metadata.name).agent,
    ...Object.values(certificateSecrets(cluster)),
    ...loginsOf(cluster).map(({ secret }) => secret),
    ...declared.flatMap(({ passwordSecret }) => passwordSecret?.name ?? []),
  ];
}

async function keepLogins(cluster: Cluster, issuer: Issuer, faults: Faults) {
  const asked = cluster.metadata.annotations?.[rotationAnnotation];
  const schedule =
    asked !== undefined && (await faults.catch(() => nextRotation(asked, issuer.now))) ? asked : undefined;
  const [logins, rotations]: [Login[], Date[]] = [[], []];
  for (const login of loginsOf(cluster)) {
    await faults.catch(async () => {
      const next = await keepLogin(cluster, login, schedule, issuer);
      logins.push(login);
      if (next) rotations.push(next);
    });
  }
  const generated = clusterNames(cluster.metadata.name).superuser;
  if (superuserLogin(cluster)?.secret !== generated) await faults.catch(() => issuer.secrets.discard(generated));
  return { logins, rotations };
}

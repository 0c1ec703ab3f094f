import type { Cluster } from "../../kinds/cluster.ts";
import { type ClusterPhase, clusterPhases } from "../../kinds/cluster-names.ts";
import { reservedRoles } from "../../kinds/database-role.ts";
import type { AccessReport, Orders, RoleOrder } from "./declaration.ts";

type Status = NonNullable<Cluster["status"]>;

export const credentialReasons = { ready: "InForce", pending: "Pending", unusable: "Unusable" } as const;

/** What the Cluster's phase must say of its credentials, if anything. */
export function credentialsVerdict({ metadata, status }: Cluster): { phase: ClusterPhase; why: string } | undefined {
  const condition = status?.conditions?.find(({ type }) => type === "CredentialsReady");
  if (!condition || condition.observedGeneration !== metadata.generation) {
    return { phase: clusterPhases.configuring, why: "its certificates and roles have yet to be checked" };
  }
  if (condition.status === "True") return undefined;
  const fromTheStart = condition.reason === credentialReasons.unusable && status?.systemID === undefined;
  return { phase: fromTheStart ? clusterPhases.cannotCreate : clusterPhases.configuring, why: condition.message };
}

/** A first pod must not start on somebody else's Secrets, or without its own. */
export function hasCredentials({ status }: Cluster): boolean {
  const reason = status?.conditions?.find(({ type }) => type === "CredentialsReady")?.reason;
  return reason !== undefined && reason !== credentialReasons.unusable;
}

export function faultsOf(order: RoleOrder, report: AccessReport | undefined): string[] {
  const refusals = report?.outcomes[order.digest]?.faults?.map(({ message }) => message) ?? [];
  return [...(order.fault ? [order.fault] : []), ...refusals];
}

export function managedRolesStatus({ roles }: Orders, report: AccessReport | undefined): Status["managedRolesStatus"] {
  const inline = roles.filter(({ holder, attributes }) => attributes && !holder);
  if (inline.length === 0) return undefined;
  const isDone = (order: RoleOrder): boolean =>
    report?.outcomes[order.digest] !== undefined && faultsOf(order, report).length === 0;
  const filled = (entries: readonly (readonly [string, readonly string[]])[]) => {
    const some = entries.filter(([, list]) => list.length > 0);
    return some.length > 0 ? Object.fromEntries(some) : undefined;
  };
  const versions = inline.flatMap(({ name, digest }) => {
    const resourceVersion = report?.outcomes[digest]?.secretVersion;
    return resourceVersion ? [[name, { resourceVersion }] as const] : [];
  });
  return {
    byStatus: filled([
      ["reconciled", inline.filter(isDone).map(({ name }) => name)],
      ["pending-reconciliation", inline.filter((order) => !isDone(order)).map(({ name }) => name)],
      ["not-managed", report?.otherRoles ?? []],
      ["reserved", reservedRoles],
    ]),
    cannotReconcile: filled(inline.map((order) => [order.name, faultsOf(order, report)])),
    passwordStatus: versions.length > 0 ? Object.fromEntries(versions) : undefined,
  };
}

export const defaultPostgresImage = "ghcr.io/cloudnative-pg/postgresql:18-standard-trixie";

export const clusterLabels = {
  cluster: "cnpg.io/cluster",
  instanceName: "cnpg.io/instanceName",
  /** `primary` or `replica`. Absent while an instance is neither serving nor streaming. */
  instanceRole: "cnpg.io/instanceRole",
  podRole: "cnpg.io/podRole",
  /** `PG_DATA` or `PG_WAL`, on a claim. */
  pvcRole: "cnpg.io/pvcRole",
  /** On the pods that insist on being apart from one another. */
  keptApart: "amarre.dev/kept-apart",
} as const;

export const clusterAnnotations = {
  /** `async` on a Cluster lets commits return without a replica, and lets a failover lose them. */
  replication: "amarre.dev/replication",
} as const;

/** The type of the condition that a hibernating Cluster has. */
export const hibernationCondition = "cnpg.io/hibernation";

/** The names of what belongs to a Cluster. Its ServiceAccount, Role and disruption budget take its own name. */
export function clusterNames(cluster: string) {
  return {
    instance: (serial: number): string => `${cluster}-${serial}`,
    readWrite: `${cluster}-rw`,
    readOnly: `${cluster}-ro`,
    read: `${cluster}-r`,
    app: `${cluster}-app`,
    superuser: `${cluster}-superuser`,
    /** All that the agents are told of certificates, roles and databases. */
    agent: `${cluster}-agent`,
    ca: `${cluster}-ca`,
    server: `${cluster}-server`,
    replication: `${cluster}-replication`,
    authority: `${cluster}-authority`,
  } as const;
}

export function walClaimName(instance: string): string {
  return `${instance}-wal`;
}

/** Argo CD's health check knows only CloudNativePG's phases, so any detail goes in `phaseReason`. */
export const clusterPhases = {
  healthy: "Cluster in healthy state",
  firstPrimary: "Setting up primary",
  newReplica: "Creating a new replica",
  waiting: "Waiting for the instances to become active",
  switchover: "Switchover in progress",
  failover: "Failing over",
  upgrade: "Upgrading cluster",
  awaitingUser: "Waiting for user action",
  configuring: "Applying configuration",
  cannotCreate: "Unable to create required cluster objects",
  unrecoverable: "Cluster is unrecoverable and needs manual intervention",
} as const;
export type ClusterPhase = (typeof clusterPhases)[keyof typeof clusterPhases];

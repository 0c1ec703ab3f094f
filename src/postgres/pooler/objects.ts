/** What a Pooler owns, apart from its certificates. Pure. */
import { clusterLabels, clusterNames } from "../../kinds/cluster-names.ts";
import type { Pooler } from "../../kinds/pooler.ts";
import { poolerLabel, poolerShape } from "../../kinds/pooler-shape.ts";
import { runtimeDirectory } from "../../kinds/runtime-image.ts";
import type { Deployment, DeploymentStrategy } from "../../kube/generated/apps.ts";
import type { ConfigMap, Container, ContainerPort, EnvVar, PodSpec, Service } from "../../kube/generated/core.ts";
import type { Role, RoleBinding } from "../../kube/generated/rbac.ts";
import type { DraftOf } from "../../kube/kind.ts";
import { digestOf } from "../controller/digest.ts";
import { agentCommand, restricted } from "../controller/pod.ts";
import { encode } from "../protocol/wire.ts";
import { type CredentialFolder, type PoolerSettings, poolerLayout, poolerNames } from "./contract.ts";

/** The Secret that is mounted in each folder. */
export type PoolerSecrets = Readonly<Partial<Record<CredentialFolder, string>>>;

export interface Images {
  readonly pgbouncer: string;
  readonly runtime: string;
}

/** CloudNativePG's name, under which templates give it resources. */
const copyContainer = "bootstrap-controller";

export function metadataOf({ metadata, spec }: Pooler, name = metadata.name) {
  const labels = {
    [clusterLabels.cluster]: spec.cluster.name,
    [poolerLabel]: metadata.name,
    "app.kubernetes.io/managed-by": "amarre",
  };
  return { name, namespace: metadata.namespace, labels };
}

export function poolerSettingsOf({ spec: { type, pgbouncer, monitoring } }: Pooler): PoolerSettings {
  const { poolMode, paused, parameters = {}, pg_hba: hba = [], authQuery } = pgbouncer;
  const fields = { type, poolMode, paused, parameters, hba, authQuery, metricsTls: monitoring?.tls?.enabled ?? false };
  return { version: 1, digest: digestOf(fields), ...fields };
}

export function settingsObjectOf(pooler: Pooler): DraftOf<typeof ConfigMap> {
  const metadata = metadataOf(pooler, poolerNames(pooler.metadata.name).settings);
  return { metadata, data: { settings: encode(poolerSettingsOf(pooler)) } };
}

export function roleOf(pooler: Pooler): DraftOf<typeof Role> {
  const rule = (name: string, ...more: string[]) => ({
    apiGroups: [""],
    resources: ["configmaps"],
    resourceNames: [name],
    verbs: ["get", "list", "watch", ...more],
  });
  const rules = [
    rule(clusterNames(pooler.spec.cluster.name).authority),
    rule(poolerNames(pooler.metadata.name).settings, "patch"),
  ];
  return { metadata: metadataOf(pooler), rules };
}

export function roleBindingOf(pooler: Pooler): DraftOf<typeof RoleBinding> {
  const { name, namespace } = pooler.metadata;
  return {
    metadata: metadataOf(pooler),
    roleRef: { apiGroup: "rbac.authorization.k8s.io", kind: "Role", name },
    subjects: [{ kind: "ServiceAccount", name: accountOf(pooler), namespace }],
  };
}

export function accountOf({ metadata, spec }: Pooler): string {
  return spec.serviceAccountName ?? spec.template?.spec?.serviceAccountName ?? metadata.name;
}

export function serviceOf(pooler: Pooler): DraftOf<typeof Service> {
  const { metadata: theirs, spec } = pooler.spec.serviceTemplate ?? {};
  const ours = metadataOf(pooler);
  const ports = spec?.ports ?? [];
  const main = { name: "pgbouncer", protocol: "TCP", port: poolerLayout.port, targetPort: "pgbouncer" } as const;
  const replaced = ports.some(({ name, port }) => name === main.name || port === main.port);
  return {
    metadata: { ...ours, labels: { ...theirs?.labels, ...ours.labels }, annotations: theirs?.annotations },
    spec: {
      ...spec,
      selector: { [poolerLabel]: ours.name },
      ports: replaced ? ports.map((port) => (port.name === main.name ? { ...main, ...port } : port)) : [main, ...ports],
    },
  };
}

export function deploymentOf(pooler: Pooler, secrets: PoolerSecrets, images: Images): DraftOf<typeof Deployment> {
  const { metadata, spec } = pooler;
  const shape = poolerShape(metadata.name, spec);
  const [main, ...sidecars] = shape.spec.containers;
  const { initContainers = [], volumes = [] } = shape.spec;
  const scratch = { name: "amarre-scratch", mountPath: poolerLayout.scratch };
  const credentials = { name: "amarre-credentials", mountPath: poolerLayout.credentials, readOnly: true };
  const copy: Container = {
    resources: main.resources,
    securityContext: restricted,
    ...initContainers.find(({ name }) => name === copyContainer),
    name: copyContainer,
    image: images.runtime,
    command: ["cp", "-Rf", runtimeDirectory, poolerLayout.scratch],
    volumeMounts: [scratch],
  };
  const volumeMounts = [scratch, credentials, ...(main.volumeMounts ?? [])];
  const pod: PodSpec = {
    enableServiceLinks: false,
    securityContext: {
      runAsNonRoot: true,
      runAsUser: 998,
      runAsGroup: 996,
      seccompProfile: { type: "RuntimeDefault" },
    },
    ...shape.spec,
    serviceAccountName: accountOf(pooler),
    initContainers: [copy, ...initContainers.filter(({ name }) => name !== copyContainer)],
    containers: [{ ...withAgent(main, pooler), image: images.pgbouncer, volumeMounts }, ...sidecars],
    volumes: [
      { name: scratch.name, emptyDir: {} },
      { name: credentials.name, projected: projectionOf(secrets) },
      ...volumes,
    ],
  };
  const annotations = { "kubectl.kubernetes.io/default-container": main.name, ...spec.template?.metadata?.annotations };
  return {
    metadata: metadataOf(pooler),
    spec: {
      replicas: spec.instances,
      selector: { matchLabels: { [poolerLabel]: metadata.name } },
      strategy: strategyOf(spec.deploymentStrategy),
      template: { metadata: { labels: shape.labels, annotations }, spec: pod },
    },
  };
}

/** Kubernetes' defaults are spelt out, since those that it fills in itself would stay, and bar a change to Recreate. */
function strategyOf(asked: DeploymentStrategy = {}): DeploymentStrategy {
  if (asked.type === "Recreate") return asked;
  return {
    type: "RollingUpdate",
    ...asked,
    rollingUpdate: { maxSurge: "25%", maxUnavailable: "25%", ...asked.rollingUpdate },
  };
}

function withAgent(theirs: Container, { metadata, spec }: Pooler): Container {
  const probe = (path: string) => ({ httpGet: { path, port: poolerLayout.probePort }, timeoutSeconds: 5 });
  const env: EnvVar[] = [
    { name: "AMARRE_CLUSTER", value: spec.cluster.name },
    { name: "AMARRE_POOLER", value: metadata.name },
    { name: "POD_NAMESPACE", value: metadata.namespace },
    { name: "PGHOST", value: `${poolerLayout.scratch}/run` },
    { name: "PGPORT", value: String(poolerLayout.port) },
    { name: "PGUSER", value: "pgbouncer" },
    { name: "PGDATABASE", value: "pgbouncer" },
  ];
  const ports: ContainerPort[] = [
    { name: "pgbouncer", containerPort: poolerLayout.port },
    { name: "metrics", containerPort: poolerLayout.metricsPort },
  ];
  const others = <Named extends { readonly name?: string }>(ours: readonly Named[], all: readonly Named[] = []) =>
    all.filter(({ name }) => !ours.some((one) => one.name === name));
  return {
    readinessProbe: { ...probe("/readyz"), periodSeconds: 2 },
    livenessProbe: { ...probe("/healthz"), initialDelaySeconds: 10, failureThreshold: 6 },
    securityContext: restricted,
    ...theirs,
    command: agentCommand("pooler"),
    env: [...env, ...others(env, theirs.env)],
    ports: [...ports, ...others(ports, theirs.ports)],
  };
}

/** The keys that each folder takes from its Secret, so that a CA's own key stays out. */
export const secretKeys: Readonly<Record<CredentialFolder, readonly string[]>> = {
  "client-tls": ["tls.crt", "tls.key"],
  "client-ca": ["ca.crt"],
  "server-tls": ["tls.crt", "tls.key"],
  "server-ca": ["ca.crt"],
  auth: ["username", "password", "tls.crt", "tls.key"],
};

function projectionOf(secrets: PoolerSecrets) {
  const named = new Map(Object.entries(secrets));
  const sources = Object.entries(secretKeys).flatMap(([folder, keys]) => {
    const [name, items] = [named.get(folder), keys.map((key) => ({ key, path: `${folder}/${key}` }))];
    // An authQuerySecret holds one pair or the other.
    return name ? { secret: { name, items, optional: folder === "auth" } } : [];
  });
  return { sources };
}

import type { Cluster } from "../../kinds/cluster.ts";
import { clusterLabels, walClaimName } from "../../kinds/cluster-names.ts";
import { operationAnnotations } from "../../kinds/cluster-operations.ts";
import { isReservedVariable } from "../../kinds/cluster-pod.ts";
import { clusterShape, resourcesOf } from "../../kinds/cluster-shape.ts";
import { bundleCommand, runtimeDirectory } from "../../kinds/runtime-image.ts";
import type { Container, EnvVar, Pod, PodSpec } from "../../kube/generated/core.ts";
import type { DraftOf } from "../../kube/kind.ts";
import { agentNodeFlags, podLayout } from "../agent-environment.ts";
import type { InstanceId } from "../protocol/wire.ts";
import { digestOf } from "./digest.ts";
import { metadataFor, serviceAccountNameOf } from "./objects.ts";
import { probesOf } from "./probes.ts";

/** A pod whose digest differs from what the spec gives now is replaced. */
export const podDigestAnnotation = "amarre.dev/pod-digest";
/** Admission may rewrite the init container's image, so the pod says here which one it was given. */
export const agentImageAnnotation = "amarre.dev/agent-image";

export interface PodOrder {
  readonly id: InstanceId;
  readonly name: string;
  /** No other node came for it. */
  readonly sharing: boolean;
}

/** Runs a bundle from the copy of Amarre's runtime that the pod's init container has made. */
export function agentCommand(bundle: string): string[] {
  return bundleCommand(bundle, `${podLayout.scratch}/${runtimeDirectory.split("/").at(-1)}`, agentNodeFlags);
}

export const restricted = {
  allowPrivilegeEscalation: false,
  readOnlyRootFilesystem: true,
  capabilities: { drop: ["ALL"] },
} as const;

export function podOf(cluster: Cluster, { id, name, sharing }: PodOrder, runtimeImage: string): DraftOf<typeof Pod> {
  const { template } = clusterShape(cluster, { sharing });
  const {
    imagePullSecrets,
    postgresUID,
    postgresGID,
    seccompProfile,
    ephemeralVolumesSizeLimit: limits,
  } = cluster.spec;
  const { walStorage, projectedVolumeTemplate: projected } = cluster.spec;
  const spec: PodSpec = {
    ...template.spec,
    serviceAccountName: serviceAccountNameOf(cluster),
    imagePullSecrets,
    enableServiceLinks: false,
    // The agent needs no more, and a drain with a deadline begins with the pods that ask for longest.
    terminationGracePeriodSeconds: Math.min(60, cluster.spec.stopDelay ?? 60),
    securityContext: {
      runAsNonRoot: true,
      runAsUser: postgresUID,
      runAsGroup: postgresGID,
      fsGroup: postgresGID,
      fsGroupChangePolicy: "OnRootMismatch",
      seccompProfile: seccompProfile ?? { type: "RuntimeDefault" },
      ...cluster.spec.podSecurityContext,
    },
    initContainers: [
      {
        name: "copy-agent",
        image: runtimeImage,
        command: ["cp", "-Rf", runtimeDirectory, podLayout.scratch],
        resources: resourcesOf(cluster),
        securityContext: { ...restricted, ...cluster.spec.securityContext },
        volumeMounts: [{ name: "scratch", mountPath: podLayout.scratch }],
      },
    ],
    containers: template.spec.containers.map((container) => ({ ...container, ...agentContainer(cluster, id) })),
    volumes: [
      { name: "pgdata", persistentVolumeClaim: { claimName: name } },
      { name: "scratch", emptyDir: {} },
      { name: "tmp", emptyDir: { sizeLimit: limits?.temporaryData } },
      { name: "shm", emptyDir: { medium: "Memory", sizeLimit: limits?.shm } },
      ...(walStorage ? [{ name: "pg-wal", persistentVolumeClaim: { claimName: walClaimName(name) } }] : []),
      ...(projected ? [{ name: "projected", projected }] : []),
    ],
  };
  const annotations = {
    [podDigestAnnotation]: digestOf({
      spec,
      restartedAt: cluster.metadata.annotations?.[operationAnnotations.restartedAt],
    }),
    [agentImageAnnotation]: runtimeImage,
    "kubectl.kubernetes.io/default-container": "postgres",
  };
  const labels = { ...template.metadata.labels, [clusterLabels.instanceName]: name };
  return { metadata: metadataFor(cluster, name, labels, annotations), spec };
}

function agentContainer(cluster: Cluster, id: InstanceId): Omit<Container, "name"> {
  const { metadata, spec } = cluster;
  const fromPod = (name: string, fieldPath: string): EnvVar => ({ name, valueFrom: { fieldRef: { fieldPath } } });
  return {
    imagePullPolicy: spec.imagePullPolicy,
    command: agentCommand("agent"),
    envFrom: spec.envFrom,
    env: [
      { name: "AMARRE_CLUSTER", value: metadata.name },
      { name: "AMARRE_INSTANCE", value: id },
      fromPod("POD_NAMESPACE", "metadata.namespace"),
      fromPod("POD_NAME", "metadata.name"),
      fromPod("POD_UID", "metadata.uid"),
      fromPod("POD_IP", "status.podIP"),
      { name: "PGDATA", value: `${podLayout.volume}/pgdata` },
      { name: "PGHOST", value: podLayout.run },
      { name: "PGUSER", value: "postgres" },
      { name: "PGPORT", value: String(podLayout.port) },
      { name: "PSQL_HISTORY", value: "/tmp/psql_history" },
      ...(spec.walStorage ? [{ name: "AMARRE_WAL_VOLUME", value: podLayout.walVolume }] : []),
      ...(spec.logLevel ? [{ name: "AMARRE_LOG_LEVEL", value: spec.logLevel }] : []),
      ...(spec.env ?? []).filter(({ name }) => !isReservedVariable(name)),
    ],
    ports: [
      { name: "postgresql", containerPort: podLayout.port },
      { name: "metrics", containerPort: podLayout.metricsPort },
      { name: "probes", containerPort: podLayout.probePort },
      { name: "peers", containerPort: podLayout.peerPort },
    ],
    ...probesOf(cluster),
    securityContext: { ...restricted, ...spec.securityContext },
    volumeMounts: [
      { name: "pgdata", mountPath: podLayout.volume },
      { name: "scratch", mountPath: podLayout.scratch },
      { name: "tmp", mountPath: "/tmp" },
      { name: "shm", mountPath: "/dev/shm" },
      ...(spec.walStorage ? [{ name: "pg-wal", mountPath: podLayout.walVolume }] : []),
      ...(spec.projectedVolumeTemplate ? [{ name: "projected", mountPath: "/projected", readOnly: true }] : []),
    ],
  };
}

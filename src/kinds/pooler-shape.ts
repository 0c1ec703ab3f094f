import type * as core from "../kube/generated/core.ts";
import type { Labels } from "../kube/selector.ts";
import { clusterLabels } from "./cluster-names.ts";
import type { Pooler } from "./pooler.ts";

export const poolerLabel = "cnpg.io/poolerName";
export const defaultPgbouncerImage = "ghcr.io/cloudnative-pg/pgbouncer:1.25.1";

/** A pod that asks for nothing is packed onto a node that has nothing left. */
const defaultResources = { requests: { cpu: "50m", memory: "64Mi" } };

/** What decides where a Pooler's pods can run. The operator adds its agent to the first container, `pgbouncer`. */
export interface PoolerShape {
  readonly labels: Labels;
  readonly spec: core.PodSpec & { readonly containers: readonly [core.Container, ...core.Container[]] };
}

export function poolerShape(name: string, spec: Pick<Pooler["spec"], "cluster" | "template">): PoolerShape {
  const { containers = [], ...pod } = spec.template?.spec ?? {};
  const main = containers.find((container) => container.name === "pgbouncer") ?? { name: "pgbouncer" };
  const ours = { [poolerLabel]: name, [clusterLabels.cluster]: spec.cluster.name, [clusterLabels.podRole]: "pooler" };
  const apart = { topologyKey: "kubernetes.io/hostname", labelSelector: { matchLabels: { [poolerLabel]: name } } };
  const podAntiAffinity = {
    preferredDuringSchedulingIgnoredDuringExecution: [{ weight: 100, podAffinityTerm: apart }],
  };
  return {
    labels: { ...spec.template?.metadata?.labels, ...ours },
    spec: {
      ...pod,
      affinity: { podAntiAffinity, ...pod.affinity },
      containers: [{ resources: defaultResources, ...main }, ...containers.filter((container) => container !== main)],
    },
  };
}

import type * as core from "../kube/generated/core.ts";
import type { Labels } from "../kube/selector.ts";
import type { Cluster } from "./cluster.ts";
import { clusterLabels, clusterNames } from "./cluster-names.ts";

type Declared = Pick<Cluster, "metadata" | "spec">;

/** What decides where a Cluster's instances can run. The operator adds the agent to it. */
export interface ClusterShape {
  /** The names of a new Cluster's pods and claims. */
  readonly names: readonly string[];
  readonly template: { readonly metadata: { readonly labels: Labels }; readonly spec: core.PodSpec };
  /** Each instance has one such claim. */
  readonly claim: core.PersistentVolumeClaimSpec;
}

/** Whether the Cluster merely prefers its instances apart, so that they may share a node when no other can be had. */
export function prefersApart({ spec: { affinity } }: Declared): boolean {
  return affinity?.enablePodAntiAffinity !== false && affinity?.podAntiAffinityType !== "required";
}

/**
 * A mere preference never launches a node, so it is first stated as a requirement. `sharing` gives the shape of an
 * instance for which no other node came.
 */
export function clusterShape(
  cluster: Declared,
  { sharing = false }: { readonly sharing?: boolean } = {},
): ClusterShape {
  const { metadata, spec } = cluster;
  const insists = prefersApart(cluster) && !sharing;
  return {
    names: Array.from({ length: spec.instances }, (_, index) => clusterNames(metadata.name).instance(index + 1)),
    template: {
      metadata: {
        labels: { ...instanceSelector(metadata.name), ...(insists && { [clusterLabels.keptApart]: "true" }) },
      },
      spec: {
        containers: [{ name: "postgres", image: spec.imageName, resources: spec.resources }],
        affinity: {
          nodeAffinity: spec.affinity?.nodeAffinity,
          podAffinity: spec.affinity?.additionalPodAffinity,
          podAntiAffinity: antiAffinity(cluster, insists),
        },
        nodeSelector: spec.affinity?.nodeSelector,
        tolerations: spec.affinity?.tolerations,
        topologySpreadConstraints: spec.topologySpreadConstraints,
        priorityClassName: spec.priorityClassName,
      },
    },
    claim: {
      accessModes: ["ReadWriteOnce"],
      storageClassName: spec.storage.storageClass,
      resources: { requests: { storage: spec.storage.size } },
    },
  };
}

export function instanceSelector(cluster: string): Labels {
  return { [clusterLabels.cluster]: cluster, [clusterLabels.podRole]: "instance" };
}

function antiAffinity(cluster: Declared, insists: boolean): core.PodAntiAffinity | undefined {
  const { enablePodAntiAffinity, topologyKey, additionalPodAntiAffinity: extra } = cluster.spec.affinity ?? {};
  if (enablePodAntiAffinity === false) return extra;
  const term = (labels: Labels = {}): core.PodAffinityTerm => ({
    topologyKey: topologyKey || "kubernetes.io/hostname",
    labelSelector: { matchLabels: { ...instanceSelector(cluster.metadata.name), ...labels } },
  });
  const required = [...(extra?.requiredDuringSchedulingIgnoredDuringExecution ?? [])];
  const preferred = [...(extra?.preferredDuringSchedulingIgnoredDuringExecution ?? [])];
  if (prefersApart(cluster)) preferred.push({ weight: 100, podAffinityTerm: term() });
  else required.push(term());
  // The scheduler also honours the terms of pods already on a node, so these must not select a pod that may share.
  if (insists) required.push(term({ [clusterLabels.keptApart]: "true" }));
  return {
    requiredDuringSchedulingIgnoredDuringExecution: required,
    preferredDuringSchedulingIgnoredDuringExecution: preferred,
  };
}

import type { Cluster } from "../../kinds/cluster.ts";
import type { NodeSelectorTerm } from "../../kube/generated/core.ts";
import type { Change } from "../controller/intent.ts";
import type { Instance } from "../controller/observed.ts";
import { moveAnnotations } from "./annotations.ts";
import { type Site, spotLabels } from "./sites.ts";

/** The only copy would go with a spot node. A Cluster that itself selects by capacity type has made its choice. */
export function shunsSpot({ spec }: Cluster, { claim }: Instance, site: Site): boolean {
  if (spec.instances > 1 || !site.local || claim.metadata.annotations?.[moveAnnotations.acceptsSpot]) return false;
  const terms = spec.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms ?? [];
  const selected = [
    ...Object.keys(spec.affinity?.nodeSelector ?? {}),
    ...terms.flatMap(({ matchExpressions = [] }) => matchExpressions.map(({ key }) => key)),
  ];
  return !selected.some((key) => Object.hasOwn(spotLabels, key));
}

/**
 * Keeps an instance's next pod off the nodes that are to be left, which a toleration or an eviction without a cordon
 * would let it onto, and off spot if it must be. The pod's digest stays, so no running pod is replaced for this.
 */
export function withAvoidance(cluster: Cluster, instance: Instance, site: Site, leaving: readonly string[]): Instance {
  const tied = site.local && site.node !== undefined;
  const nodes = tied ? [] : leaving;
  const offSpot = shunsSpot(cluster, instance, site) && !(tied && site.spot);
  const { metadata, spec } = instance.wantedPod;
  if (!spec || (nodes.length === 0 && !offSpot)) return instance;

  // The API server takes only one value in each requirement on a field.
  const fields = nodes.map((node) => ({ key: "metadata.name", operator: "NotIn" as const, values: [node] }));
  const labels = Object.entries(offSpot ? spotLabels : {}).map(([key, value]) => ({
    key,
    operator: "NotIn" as const,
    values: [value],
  }));
  const own = spec.affinity?.nodeAffinity;
  const terms: readonly NodeSelectorTerm[] = own?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms ?? [
    {},
  ];
  const nodeSelectorTerms = terms.map(({ matchExpressions = [], matchFields = [] }) => ({
    matchExpressions: [...matchExpressions, ...labels],
    matchFields: [...matchFields, ...fields],
  }));
  const nodeAffinity = { ...own, requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } };
  const avoids = [...nodes, ...(offSpot ? ["spot"] : [])].join();
  const wantedPod = {
    metadata: { ...metadata, annotations: { ...metadata.annotations, [moveAnnotations.avoids]: avoids } },
    spec: { ...spec, affinity: { ...spec.affinity, nodeAffinity } },
  };
  return { ...instance, wantedPod };
}

/** For an instance to which no node has come: drops what it need no longer avoid, and at last settles for spot. */
export function relaxation(instance: Instance, isSpare: boolean): Change | undefined {
  const { pod, wantedPod } = instance;
  const [avoided, toAvoid] = [pod, wantedPod].map(
    (each) => each?.metadata.annotations?.[moveAnnotations.avoids]?.split(",") ?? [],
  );
  if (!pod || pod.metadata.deletionTimestamp) return undefined;
  if (avoided?.some((each) => !toAvoid?.includes(each))) {
    return { do: "delete-pod", pod, why: "more nodes are open to it now" };
  }
  return !isSpare && avoided?.includes("spot") ? acceptSpot(instance) : undefined;
}

export function acceptSpot(instance: Instance): Change {
  return {
    do: "annotate-claim",
    instance,
    annotations: { [moveAnnotations.acceptsSpot]: "true" },
    warning: {
      reason: "OnSpot",
      message: `no other node came for ${instance.name}, so it may run on spot, where an interruption can destroy the only copy`,
    },
  };
}

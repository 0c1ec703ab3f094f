import { z } from "zod";
import { AKSNodeClass } from "../../kinds/aks-node-class.ts";
import { Cluster } from "../../kinds/cluster.ts";
import { EC2NodeClass } from "../../kinds/ec2-node-class.ts";
import { LocalNodeClass } from "../../kinds/local-node-class.ts";
import { NodeClaim } from "../../kinds/node-claim.ts";
import { NodeOverlay } from "../../kinds/node-overlay.ts";
import { NodePool } from "../../kinds/node-pool.ts";
import { Pooler } from "../../kinds/pooler.ts";
import * as apps from "../../kube/generated/apps.ts";
import { HorizontalPodAutoscaler } from "../../kube/generated/autoscaling.ts";
import * as batch from "../../kube/generated/batch.ts";
import * as core from "../../kube/generated/core.ts";
import { RuntimeClass } from "../../kube/generated/node.ts";
import { PodDisruptionBudget, type PodDisruptionBudgetSpec } from "../../kube/generated/policy.ts";
import { PriorityClass } from "../../kube/generated/scheduling.ts";
import { CSINode, CSIStorageCapacity, StorageClass } from "../../kube/generated/storage.ts";
import type { Kind } from "../../kube/kind.ts";
import type { Resource } from "../../sdk/resource.ts";
import {
  amount,
  amounts,
  conditions,
  count,
  fields,
  labelSelector,
  metadata,
  oneOf,
  text,
  textMap,
  texts,
} from "./fields.ts";
import { fieldsAt } from "./issues.ts";
import {
  claimSpec,
  container,
  nodeAffinity,
  nodeSelector,
  podAffinity,
  podSpec,
  podTemplate,
  resources,
  spread,
  tolerations,
} from "./pod.ts";

/** A kind that bears on a plan. */
export interface PlannedKind {
  readonly kind: Kind;
  /** Built on first use, since most inputs hold few kinds. */
  readonly schema: () => z.ZodObject;
  /** One of ours: the schema fills in defaults, and a field that it does not know is refused. */
  readonly exact?: boolean;
  /** Earlier versions with the same fields, as far as a plan reads them. */
  readonly alsoVersions?: readonly string[];
}

const once = <T>(make: () => T): (() => T) => {
  let made: T | undefined;
  return () => (made ??= make());
};

function builtIn(kind: Kind, shape: () => z.ZodRawShape, ...alsoVersions: string[]): PlannedKind {
  const envelope = { apiVersion: text, kind: text, metadata, status: z.unknown().optional() };
  return { kind, alsoVersions, schema: once(() => z.strictObject({ ...envelope, ...shape() })) };
}

function ours(kind: Resource, ...alsoVersions: string[]): PlannedKind {
  const { spec, status: declared } = kind.definition;
  const status = () => (declared ?? z.object({})).extend({ conditions }).partial().optional();
  return { ...builtIn(kind, () => ({ spec, status: status() }), ...alsoVersions), exact: true };
}

const replicated = { replicas: count, selector: labelSelector };
const required = { template: podTemplate };
const countOrPercent = z.custom((value) => /^\d+%?$/.test(String(value)), "expected a count or a percentage");
const taints = z.array(z.object({ key: text, value: text.optional(), effect: text }));
const ignored = z.unknown().optional();

export const plannedKinds: readonly PlannedKind[] = [
  ours(NodePool),
  ours(NodeClaim),
  ours(NodeOverlay),
  ours(EC2NodeClass),
  ours(AKSNodeClass, "karpenter.azure.com/v1alpha2"),
  ours(LocalNodeClass),
  // Only what decides placement is checked, so that a Cluster can be priced whichever operator will run it.
  builtIn(Cluster, () => ({
    spec: fields<Record<string, unknown>>(
      {
        instances: count.min(1),
        resources,
        storage: clusterVolume(),
        walStorage: clusterVolume(),
        schedulerName: text,
        inheritedMetadata: z.object({ labels: textMap.optional(), annotations: textMap.optional() }),
        priorityClassName: text,
        topologySpreadConstraints: spread,
        affinity: fields<NonNullable<Cluster["spec"]["affinity"]>>(
          {
            ...{ nodeSelector: textMap, nodeAffinity, tolerations, topologyKey: text },
            ...{ additionalPodAffinity: podAffinity, additionalPodAntiAffinity: podAffinity },
            ...{ enablePodAntiAffinity: z.boolean(), podAntiAffinityType: oneOf("preferred", "required") },
          },
          { others: [] },
        ),
      },
      { others: fieldsAt(Cluster.definition.spec, []) },
    ),
  })),
  builtIn(Pooler, () => ({
    spec: fields<Record<string, unknown>>(
      {
        instances: count,
        template: z.strictObject({
          metadata: metadata.optional(),
          spec: podSpec.extend({ containers: z.array(container).optional() }).optional(),
        }),
      },
      { required: { cluster: z.object({ name: text }) }, others: fieldsAt(Pooler.definition.spec, []) },
    ),
  })),
  builtIn(core.Pod, () => ({
    spec: podSpec,
    status: fields<core.PodStatus>({ phase: text, conditions, startTime: text }).optional(),
  })),
  builtIn(apps.Deployment, () => ({
    spec: fields<apps.DeploymentSpec>(replicated, {
      required,
      others: ["minReadySeconds", "paused", "progressDeadlineSeconds", "revisionHistoryLimit", "strategy"],
    }),
  })),
  builtIn(apps.ReplicaSet, () => ({
    spec: fields<apps.ReplicaSetSpec>(replicated, { required, others: ["minReadySeconds"] }),
  })),
  builtIn(apps.StatefulSet, () => ({
    spec: fields<apps.StatefulSetSpec>(
      {
        ...replicated,
        ordinals: z.object({ start: count.optional() }),
        volumeClaimTemplates: z.array(z.object({ metadata: metadata.extend({ name: text }), spec: claimSpec })),
      },
      {
        required,
        others: [
          ...(["minReadySeconds", "persistentVolumeClaimRetentionPolicy", "podManagementPolicy"] as const),
          ...(["revisionHistoryLimit", "serviceName", "updateStrategy"] as const),
        ],
      },
    ),
  })),
  builtIn(apps.DaemonSet, () => ({
    spec: fields<apps.DaemonSetSpec>(
      { selector: labelSelector },
      { required, others: ["minReadySeconds", "revisionHistoryLimit", "updateStrategy"] },
    ),
  })),
  builtIn(batch.Job, () => ({
    spec: fields<batch.JobSpec>(
      { parallelism: count, completions: count, suspend: z.boolean() },
      {
        required,
        others: [
          ...(["activeDeadlineSeconds", "backoffLimit", "backoffLimitPerIndex", "completionMode"] as const),
          ...(["managedBy", "manualSelector", "maxFailedIndexes", "podFailurePolicy", "selector"] as const),
          ...(["podReplacementPolicy", "successPolicy", "ttlSecondsAfterFinished"] as const),
        ],
      },
    ),
    status: fields<batch.JobStatus>({ succeeded: count, conditions }).optional(),
  })),
  builtIn(
    HorizontalPodAutoscaler,
    () => ({
      spec: z.object({
        minReplicas: count.optional(),
        maxReplicas: count.optional(),
        scaleTargetRef: z.object({ kind: text, name: text }),
      }),
    }),
    ...["v1", "v2beta1", "v2beta2"].map((version) => `autoscaling/${version}`),
  ),
  builtIn(core.Node, () => ({
    spec: fields<core.NodeSpec>({ taints, unschedulable: z.boolean(), providerID: text }).optional(),
    status: fields<core.NodeStatus>({ allocatable: amounts, capacity: amounts, conditions }).optional(),
  })),
  builtIn(core.Namespace, () => ({ spec: ignored })),
  builtIn(core.LimitRange, () => ({
    spec: z.object({
      limits: z.array(
        fields<core.LimitRangeItem>(
          { default: amounts, defaultRequest: amounts, min: amounts, max: amounts, maxLimitRequestRatio: amounts },
          { required: { type: text }, others: [] },
        ),
      ),
    }),
  })),
  builtIn(core.PersistentVolumeClaim, () => ({ spec: claimSpec })),
  builtIn(core.PersistentVolume, () => ({
    spec: fields<core.PersistentVolumeSpec>({
      accessModes: texts,
      capacity: amounts,
      storageClassName: text,
      csi: z.object({ driver: text }),
      claimRef: z.object({ name: text.optional(), namespace: text.optional() }),
      nodeAffinity: z.object({ required: nodeSelector.optional() }),
    }),
  })),
  builtIn(StorageClass, () => ({
    provisioner: text,
    volumeBindingMode: oneOf("Immediate", "WaitForFirstConsumer").optional(),
    allowedTopologies: z
      .array(z.object({ matchLabelExpressions: z.array(z.object({ key: text, values: texts })).optional() }))
      .optional(),
    ...{ allowVolumeExpansion: ignored, mountOptions: ignored, parameters: ignored, reclaimPolicy: ignored },
  })),
  builtIn(CSIStorageCapacity, () => ({
    storageClassName: text,
    nodeTopology: labelSelector.optional(),
    capacity: amount.optional(),
    maximumVolumeSize: ignored,
  })),
  builtIn(CSINode, () => ({
    spec: z.object({
      drivers: z
        .array(z.object({ name: text, allocatable: z.object({ count: count.optional() }).optional() }))
        .optional(),
    }),
  })),
  builtIn(
    PodDisruptionBudget,
    () => ({
      spec: fields<PodDisruptionBudgetSpec>(
        {
          selector: labelSelector,
          minAvailable: countOrPercent,
          maxUnavailable: countOrPercent,
          unhealthyPodEvictionPolicy: text,
        },
        { others: [] },
      ),
      status: z.object({ disruptionsAllowed: z.int().optional() }).optional(),
    }),
    "policy/v1beta1",
  ),
  builtIn(PriorityClass, () => ({
    value: z.int(),
    globalDefault: z.boolean().optional(),
    description: ignored,
    preemptionPolicy: ignored,
  })),
  builtIn(RuntimeClass, () => ({
    handler: ignored,
    overhead: z.object({ podFixed: amounts.optional() }).optional(),
    scheduling: z.object({ nodeSelector: textMap.optional(), tolerations: tolerations.optional() }).optional(),
  })),
];

function clusterVolume(): z.ZodType {
  const pvcTemplate = z.object({
    storageClassName: text.optional(),
    accessModes: z.array(text).optional(),
    resources: z.object({ requests: amounts.optional() }).optional(),
  });
  return z.object({ size: amount.optional(), storageClass: text.optional(), pvcTemplate: pvcTemplate.optional() });
}

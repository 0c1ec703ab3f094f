import type { InstanceType } from "../catalog/instance-type.ts";
import type { NodeClaim } from "../kinds/node-claim.ts";
import type { NodePool } from "../kinds/node-pool.ts";
import type { DaemonSet } from "../kube/generated/apps.ts";
import type {
  LimitRange,
  Namespace,
  Node,
  PersistentVolume,
  PersistentVolumeClaim,
  PersistentVolumeClaimSpec,
  Pod,
  PodTemplateSpec,
} from "../kube/generated/core.ts";
import type { RuntimeClass } from "../kube/generated/node.ts";
import type { PodDisruptionBudget } from "../kube/generated/policy.ts";
import type { PriorityClass } from "../kube/generated/scheduling.ts";
import type { CSINode, CSIStorageCapacity, StorageClass } from "../kube/generated/storage.ts";
import type { Labels } from "../kube/selector.ts";

/** Pods that do not exist yet and share one template. */
export interface PodGroup {
  /** What they come from, such as `Deployment/shop/web`. */
  readonly owner: string;
  readonly namespace: string;
  readonly names: readonly string[];
  readonly template: PodTemplateSpec;
  /** Each pod gets a claim from each. A claim that exists as `<name>-<pod>`, as a StatefulSet names them, is used instead. */
  readonly claimTemplates?: readonly { readonly name: string; readonly spec: PersistentVolumeClaimSpec }[];
}

/** A namespaced object with no namespace is in `default`. */
export interface ClusterObjects {
  readonly pods?: readonly Pod[];
  readonly podGroups?: readonly PodGroup[];
  readonly nodes?: readonly Node[];
  readonly nodeClaims?: readonly NodeClaim[];
  readonly nodePools?: readonly NodePool[];
  readonly daemonSets?: readonly DaemonSet[];
  readonly persistentVolumes?: readonly PersistentVolume[];
  readonly persistentVolumeClaims?: readonly PersistentVolumeClaim[];
  readonly storageClasses?: readonly StorageClass[];
  readonly csiNodes?: readonly CSINode[];
  readonly storageCapacities?: readonly CSIStorageCapacity[];
  readonly podDisruptionBudgets?: readonly PodDisruptionBudget[];
  readonly namespaces?: readonly Namespace[];
  readonly limitRanges?: readonly LimitRange[];
  readonly priorityClasses?: readonly PriorityClass[];
  readonly runtimeClasses?: readonly RuntimeClass[];
  /** The node that holds room for a pod, by `namespace/name`, besides what NodeClaims list. */
  readonly heldRoom?: ReadonlyMap<string, string>;
}

export interface SnapshotOptions {
  /** The types of the pool's node class, without sold-out offerings. The planner applies the pool's requirements. */
  readonly instanceTypes: (pool: NodePool) => readonly InstanceType[];
  /** The price of a node with no price annotation that its pool's types do not price. */
  readonly priceOf?: (nodeLabels: Labels) => number | undefined;
  readonly now: Date;
}

import type { CapacityType, Resources } from "../catalog/instance-type.ts";
import type { Labels } from "../kube/selector.ts";
import type { Requirement } from "./requirements.ts";

export type Rule =
  // Why a pod has no place.
  | "Resources"
  | "NodeAffinity"
  | "Taint"
  | "HostPort"
  | "PodAffinity"
  | "PodAntiAffinity"
  | "TopologySpread"
  | "Volume"
  | "AttachLimit"
  | "SchedulingGate"
  | "NotModelled"
  | "Invalid"
  | "NoOffering"
  | "PoolLimit"
  | "MinValues"
  // Why a node stays.
  | "DoNotDisrupt"
  | "LocalVolume"
  | "LocalSnapshot"
  | "BarePod"
  | "DisruptionBudget"
  | "ConsolidationPolicy"
  | "NodeBudget"
  | "Unmanaged"
  | "Unpriced"
  | "Starting"
  | "NotReady"
  | "Disrupted"
  | "NoSaving"
  | "NotAsked";

/** One rule that holds a pod or a node. */
export interface Cause {
  readonly rule: Rule;
  /** What to look at, such as `NodePool/default` or `PersistentVolumeClaim/shop/data`. */
  readonly object: string;
  /** Stands alone, and names the object. */
  readonly message: string;
}

export interface Launch {
  /** Unique within the plan. */
  readonly name: string;
  readonly nodePool: string;
  readonly instanceType: string;
  readonly zone: string;
  readonly capacityType: CapacityType;
  readonly hourlyPrice: number;
  /** Each as `namespace/name`, without DaemonSet pods. */
  readonly pods: readonly string[];
  /** Of the pods and the DaemonSets together. */
  readonly requests: Resources;
  readonly allocatable: Resources;
  /** The labels of the type, the offering and the pool, with a value for each of the pool's own requirement keys. */
  readonly labels: Labels;
  /** For the NodeClaim. Every offering that meets them holds the same pods. */
  readonly requirements: readonly Requirement[];
  /** Other types that hold the same pods, cheapest first. With `instanceType` they are at most 60. */
  readonly fallbackTypes: readonly string[];
}

export interface ExistingNode {
  /** The Node's name, or the NodeClaim's while it has no Node. */
  readonly name: string;
  readonly nodeClaim?: string;
  readonly nodePool?: string;
  readonly instanceType?: string;
  readonly zone?: string;
  readonly capacityType?: string;
  /** Absent when the catalogue does not know the type. */
  readonly hourlyPrice?: number;
  readonly reason: string;
}

export interface Keep extends ExistingNode {
  /** All that it holds in the end, without DaemonSet pods. */
  readonly pods: readonly string[];
  /** Those of `pods` that are not bound to it yet. */
  readonly arriving: readonly string[];
  readonly requests: Resources;
  readonly allocatable: Resources;
  readonly causes: readonly Cause[];
}

export interface Removal extends ExistingNode {
  /** `Leaving` is a node that was already on its way out. */
  readonly disruption: "Empty" | "Underutilized" | "Leaving";
}

export interface Unschedulable {
  readonly pod: string;
  readonly reason: string;
  /** The pod's own fault, or else one cause for each pool and one for each way in which existing nodes refuse it. */
  readonly causes: readonly Cause[];
}

export interface Move {
  readonly pod: string;
  readonly from: string;
  readonly to: string;
  /** The responder that moves the pod, where eviction would not do. */
  readonly handover?: string;
}

/** Launch, then move, then remove. After each move every pod has a place that the scheduler accepts. */
export interface Step {
  readonly launch: readonly string[];
  readonly moves: readonly Move[];
  readonly remove: readonly string[];
}

export interface Plan {
  readonly launch: readonly Launch[];
  readonly keep: readonly Keep[];
  readonly remove: readonly Removal[];
  readonly unschedulable: readonly Unschedulable[];
  /** In USD, without unpriced nodes. No valid plan that places the same pods costs less than `lowerBound`. */
  readonly hourlyCost: { readonly before: number; readonly after: number; readonly lowerBound: number };
  /** The order in which to carry the plan out. */
  readonly steps: readonly Step[];
  /** Nodes that one step launches and a later one removes. Rare: for when limits or rules leave no direct order. */
  readonly interim: readonly Launch[];
  /** The pods to place or move whose rules involve other pods, in an order in which the scheduler accepts them. */
  readonly order: readonly string[];
  /** Placed pods that must not be bound directly. Every other placed pod may be. */
  readonly leftToScheduler: readonly string[];
  /** Preferences that were given up, for each placed pod that lost any. */
  readonly relaxed: readonly { readonly pod: string; readonly preferences: readonly string[] }[];
  readonly warnings: readonly string[];
}

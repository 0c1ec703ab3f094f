import type { Taint } from "../kube/generated/core.ts";

export const nodeLabels = {
  nodePool: "karpenter.sh/nodepool",
  capacityType: "karpenter.sh/capacity-type",
  registered: "karpenter.sh/registered",
  initialized: "karpenter.sh/initialized",
  zone: "topology.kubernetes.io/zone",
  region: "topology.kubernetes.io/region",
  instanceType: "node.kubernetes.io/instance-type",
  arch: "kubernetes.io/arch",
  os: "kubernetes.io/os",
  hostname: "kubernetes.io/hostname",
} as const;

export const doNotDisruptAnnotation = "karpenter.sh/do-not-disrupt";
export const terminationFinalizer = "karpenter.sh/termination";

/** Keeps pods off a node from its boot until it has its pool's labels and taints. */
export const unregisteredTaint: Taint = { key: "karpenter.sh/unregistered", effect: "NoExecute" };
/** Keeps new pods off a node that is about to go. */
export const disruptedTaint: Taint = { key: "karpenter.sh/disrupted", effect: "NoSchedule" };
/** Keeps users' pods off the embedded cluster's system node. */
export const systemTaint: Taint = { key: "CriticalAddonsOnly", value: "true", effect: "NoSchedule" };

/** Marks a cordon as ours: it keeps the scheduler off a new node, DaemonSets aside, until its planned pods are bound. */
export const reservedAnnotation = "amarre.dev/reserved";
/** On a NodePool, `"off"` leaves the placing of pods on its new nodes wholly to the scheduler. */
export const steeringAnnotation = "amarre.dev/steering";
/** On a NodePool, holds its kubelets at a version such as `1.33` or `1.33.4`. Without it they follow the control plane. */
export const kubernetesVersionAnnotation = "amarre.dev/kubernetes-version";
/** On a NodePool: for how long a node may be not Ready before it is replaced, or `Never`. */
export const repairAfterAnnotation = "amarre.dev/repair-after";
/** On a NodePool: how long a machine may take from its launch until its node is initialised. */
export const startTimeoutAnnotation = "amarre.dev/start-timeout";

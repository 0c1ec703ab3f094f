import type { Labels } from "../kube/selector.ts";

/** Amounts by Kubernetes resource name: `cpu` in millicpu, `memory` and storage in bytes, the rest as counts. */
export type Resources = { readonly [resource: string]: number };

export type CapacityType = "on-demand" | "spot";

export interface Offering {
  readonly zone: string;
  readonly capacityType: CapacityType;
  /** In USD. */
  readonly hourlyPrice: number;
  /** Labels and taints that a node gets only when it is bought this way. */
  readonly labels?: Labels;
  readonly taints?: readonly { readonly key: string; readonly value?: string; readonly effect: string }[];
}

export interface InstanceType {
  readonly name: string;
  /** What every node of this type is labelled with: instance type, arch, os, region and the cloud's own labels. */
  readonly labels: Labels;
  readonly capacity: Resources;
  readonly allocatable: Resources;
  /** How many volumes of each CSI driver can be attached. A driver that is not listed has no limit. */
  readonly attachLimits: { readonly [driver: string]: number };
  readonly offerings: readonly Offering[];
}

import type { CapacityType, InstanceType, Offering, Resources } from "./instance-type.ts";

export const MiB = 1024 ** 2;
export const GiB = 1024 ** 3;

/** What a cloud makes of a machine under a node class. */
export interface NodeShape extends Pick<InstanceType, "attachLimits"> {
  /** A new object, which the caller completes. */
  readonly labels: Record<string, string>;
  readonly capacity: Resources;
  /** What the system, the kubelet and its eviction thresholds keep from pods. */
  readonly reserved: Resources;
}

export type OfferingMarks = (zone: string, capacityType: CapacityType) => Pick<Offering, "labels" | "taints">;

const gpuResources = new Map([
  ["nvidia", "nvidia.com/gpu"],
  ["amd", "amd.com/gpu"],
  ["habana", "habana.ai/gaudi"],
]);

export function gpus(manufacturer: string | undefined, count = 0): Resources {
  const resource = gpuResources.get(manufacturer ?? "");
  return resource && count > 0 ? { [resource]: count } : {};
}

/** What `amarre lab` can do to a node. */
export const partitionSides = ["all", "api", "nodes"] as const;
/** What a node is cut off from: everything, the API server alone, or the other nodes alone. */
export type PartitionSide = (typeof partitionSides)[number];

/** Faults add up, and each may be repeated. They last until `heal`, or until the cluster restarts. */
export interface Faults {
  /** Cuts the power, and keeps the disks. */
  kill(name: string): Promise<void>;
  /** Stops every process. The kernel still answers on the network. */
  freeze(name: string): Promise<void>;
  /** Replaces any earlier partition of that node. */
  partition(name: string, from: PartitionSide): Promise<void>;
  heal(name: string): Promise<void>;
}

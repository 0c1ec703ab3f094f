import type { InstanceType } from "../catalog/instance-type.ts";
import type { NodeClass } from "../catalog/instance-types.ts";
import type { NodeOverlay } from "../kinds/node-overlay.ts";
import type { NodeClassRef } from "../kinds/node-pool.ts";
import type { Taint } from "../kube/generated/core.ts";
import type { Labels } from "../kube/selector.ts";

export interface ClassChoice {
  readonly reference: NodeClassRef;
  /** The object that the reference names, if it exists. */
  readonly nodeClass: NodeClass | undefined;
  readonly overlays: readonly NodeOverlay[];
  readonly poolLabels: Labels;
}

/** One way to buy a machine, with all that its Node registers with. */
export interface Purchase {
  readonly type: InstanceType;
  readonly hourlyPrice: number;
  readonly labels: Labels;
  readonly taints: readonly Taint[];
}

export interface Machine extends Pick<InstanceType, "capacity" | "allocatable"> {
  readonly providerId: string;
  readonly hourlyPrice: number;
  readonly labels: Labels;
}

/** None of the purchases can be had now. */
export class SoldOut extends Error {
  override readonly name = "SoldOut";
}

/** A source of machines. It sees only those that it launched for this cluster. */
export interface Provider {
  /** Whether it serves this kind of node class. */
  serves(reference: NodeClassRef): boolean;
  /** What users should know about a node class, such as settings that have no effect here. */
  remarks(nodeClass: NodeClass): string;
  instanceTypes(choice: ClassChoice, signal: AbortSignal): Promise<readonly InstanceType[]>;
  /**
   * Buys the first of the purchases that can be had, or throws SoldOut. However often it is called for one claim, and
   * whatever crashes in between, there is one machine.
   */
  launch(claim: string, purchases: readonly Purchase[], signal: AbortSignal): Promise<Machine>;
  find(claim: string, signal: AbortSignal): Promise<Machine | undefined>;
  /** Resolves once the claim's machine is gone, also when it never had one. */
  terminate(claim: string, signal: AbortSignal): Promise<void>;
}

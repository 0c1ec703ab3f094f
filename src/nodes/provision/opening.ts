/** A claim that still lists planned pods. */
export interface Opening {
  /** Undefined while its node is starting. */
  readonly initializedForMs: number | undefined;
  /** Whether its node still has our cordon. */
  readonly reserved: boolean;
  /** How many of its planned pods have no node yet, and how many of those we may still bind ourselves. */
  readonly waiting: number;
  readonly bindable: number;
  /** Whether a DaemonSet's pod waits for the scheduler to put it on this node. */
  readonly daemonsWaiting: boolean;
}

export type OpeningStep = "wait" | "bind" | "uncordon" | "forget";

/** For the DaemonSet controller to make its pods. Cluster times are whole seconds, so this is 1 to 2 s. */
const settleMs = 2000;
const longestCordonMs = 15_000;
const longestClaimMs = 45_000;

/**
 * The next step in handing a new node to the scheduler. While pods wait for other nodes, an open node would be filled
 * with them at the expense of its own pods and its DaemonSets, so the cordon outlasts that, within a limit.
 */
export function nextOpeningStep(opening: Opening, all: readonly Opening[]): OpeningStep {
  const { initializedForMs, reserved, waiting, bindable, daemonsWaiting } = opening;
  if (initializedForMs === undefined) return "wait";
  if (!reserved) return waiting === 0 || initializedForMs >= longestClaimMs ? "forget" : "wait";
  if (bindable > 0) return "bind";
  if (initializedForMs >= longestCordonMs) return "uncordon";
  const others = all.filter((other) => other !== opening && other.waiting > 0);
  if (others.length === 0) return "uncordon";
  const othersOutstanding = others.some((other) => other.initializedForMs === undefined || other.bindable > 0);
  return othersOutstanding || daemonsWaiting || initializedForMs < settleMs ? "wait" : "uncordon";
}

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
  /** Set while it holds room for the pods of a node that is leaving: whether one needs the scheduler to get on it. */
  readonly held?: { readonly needsScheduler: boolean };
}

/** All the pods that need a node. */
export interface Crowd {
  readonly waiting: number;
  /** Whether some are still to be bound to a new node. */
  readonly awaitingNodes: boolean;
}

export type OpeningStep = "wait" | "bind" | "uncordon" | "forget";

/** For the DaemonSet controller to make its pods. Cluster times are whole seconds, so this is 1 to 2 s. */
const settleMs = 2000;
/** The longest cordon on a node with pods that only the scheduler may place, and on one without. */
const urgentCordonMs = 15_000;
const longestCordonMs = 120_000;
const longestClaimMs = 45_000;

/**
 * The next step in handing a new node to the scheduler. While other pods wait, an open node would be filled with them
 * at the expense of its own pods and its DaemonSets, so the cordon outlasts that, within a limit.
 */
export function nextOpeningStep(opening: Opening, crowd: Crowd): OpeningStep {
  const { initializedForMs, reserved, waiting, bindable, daemonsWaiting, held } = opening;
  if (initializedForMs === undefined) return "wait";
  if (!reserved) return waiting === 0 || initializedForMs >= longestClaimMs ? "forget" : "wait";
  if (held) return bindable > 0 ? "bind" : held.needsScheduler ? "uncordon" : "wait";
  if (initializedForMs >= longestCordonMs) return "uncordon";
  if (bindable > 0) return "bind";
  if (crowd.waiting === waiting || (waiting > 0 && initializedForMs >= urgentCordonMs)) return "uncordon";
  return crowd.awaitingNodes || daemonsWaiting || initializedForMs < settleMs ? "wait" : "uncordon";
}

export function crowdOf(openings: readonly Opening[], waiting: number): Crowd {
  const awaitsNode = (each: Opening): boolean =>
    each.bindable > 0 || (each.waiting > 0 && each.initializedForMs === undefined);
  return { waiting, awaitingNodes: openings.some(awaitsNode) };
}

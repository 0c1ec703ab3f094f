import { z } from "zod";
import type { Taint } from "../kube/generated/core.ts";

/** Where Amarre's operators run. */
export const systemNamespace = "amarre-system";

/** Keeps new pods off a node whose replacement exists, while it waits for its turn in a budget. */
export const queuedTaint: Taint = { key: "amarre.dev/queued", effect: "NoSchedule" };

/** Steers evicted pods away from a node that a later round of the same consolidation is to remove. */
export const surplusTaint: Taint = { key: "amarre.dev/surplus", effect: "PreferNoSchedule" };

export const moveAnnotations = {
  /** On a NodePool, or on the namespace `amarre-system` for all pools: `"true"` stops voluntary disruption. */
  paused: "amarre.dev/paused",
  /** On a NodePool: how long a Handover may take before its move is called off. */
  handoverTimeout: "amarre.dev/handover-timeout",
  /** On a NodePool: how long replacements may take to get Ready. */
  replacementTimeout: "amarre.dev/replacement-timeout",
  /** On a replacement, until its move ends: the names of the NodeClaims that it replaces, with commas between. */
  replaces: "amarre.dev/replaces",
  /** On a replacement, until its move ends: the `namespace/name` of each pod that it holds room for, likewise. */
  heldFor: "amarre.dev/held-for",
} as const;

const askedHandover = z.object({
  namespace: z.string(),
  name: z.string(),
  uid: z.string(),
  pod: z.string(),
  podUid: z.string(),
});

/** A node on its way out. Until the NodeClaim is deleted, which is the commit point, the move can be called off. */
const move = z.object({
  id: z.string(),
  /** Empty, Underutilized, Drifted or Expired; or why the NodeClaim was deleted. */
  reason: z.string(),
  phase: z.enum(["Queued", "Replacing", "HandingOver", "Cancelling"]),
  /** When that phase began. */
  since: z.string(),
  /** The NodeClaims that must be Ready first. */
  replacements: z.array(z.string()).optional(),
  /** The price of the nodes that they replace, in USD an hour. A consolidation must end below it. */
  hourlyPriceBefore: z.number().optional(),
  /** The pods that were planned onto nodes other than the replacements. */
  destinations: z.array(z.object({ pod: z.string(), node: z.string() })).optional(),
  /** The only Handovers that the requester trusts. */
  handovers: z.array(askedHandover).optional(),
});

/** Why the last move was called off. No other is tried before `until`, unless the pool is edited. */
const setback = z.object({
  reason: z.string(),
  message: z.string(),
  /** The reason of that move. */
  move: z.string(),
  until: z.string(),
  count: z.int(),
  poolGeneration: z.int().optional(),
});

/** The part of a NodeClaim's status that disruption writes. */
export const moveStatus = { move, setback, lastPodEventTime: z.string() };

export type NodeMove = z.infer<typeof move>;
export type Setback = z.infer<typeof setback>;
export type AskedHandover = z.infer<typeof askedHandover>;

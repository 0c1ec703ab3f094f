import { claimAnnotations, type NodeClaim } from "../../kinds/node-claim.ts";
import type { NodeMove } from "../../kinds/node-move.ts";
import type { NodePool } from "../../kinds/node-pool.ts";
import { durationMs } from "../../kube/duration.ts";
import type { Node, Pod } from "../../kube/generated/core.ts";
import { keyOf } from "../../kube/kind.ts";
import { hasEnded } from "../../kube/pod.ts";
import { type Stored, trueCondition } from "../../sdk/index.ts";
import { isResident } from "../pods.ts";
import { offersHandover } from "./handovers.ts";
import { familyOf } from "./held-room.ts";
import type { Settings } from "./settings.ts";

/** One NodeClaim of a pool, with its Node. */
export interface Member {
  /** The Node's name, as plans know it. */
  readonly name: string;
  readonly claim: Stored<NodeClaim>;
  readonly node: Stored<Node> | undefined;
  /** Without those that have ended, or end with the node. */
  readonly pods: readonly Pod[];
  /** When a pod last came or went. */
  readonly activeAtMs: number;
}

export interface PoolFleet {
  readonly pool: Stored<NodePool>;
  readonly settings: Settings;
  readonly members: readonly Member[];
}

/** Why a node stays. */
export interface Hold {
  /** One CamelCase word. */
  readonly reason: string;
  readonly message: string;
  /** When it ends by itself. */
  readonly untilMs?: number;
}

export interface Due {
  readonly reason: "Drifted" | "Expired";
  readonly message: string;
  readonly sinceMs: number;
}

export function workloadsOf<P extends Pod>(pods: readonly P[]): P[] {
  return pods.filter((pod) => !isResident(pod) && !hasEnded(pod));
}

export function moveOf({ claim }: Pick<Member, "claim">): NonNullable<NodeClaim["status"]>["move"] {
  return claim.status?.move;
}

export function isInPhase(member: Pick<Member, "claim">, phase: NodeMove["phase"]): boolean {
  return moveOf(member)?.phase === phase && !member.claim.metadata.deletionTimestamp;
}

export function isReady({ claim, node }: Pick<Member, "claim" | "node">): boolean {
  return trueCondition(claim, "Initialized") !== undefined && trueCondition(node, "Ready") !== undefined;
}

export function hourlyPriceOf({ metadata }: NodeClaim): number {
  return Number(metadata.annotations?.[claimAnnotations.hourlyPrice]) || 0;
}

export function expiresAtMs({ metadata, spec }: NodeClaim): number {
  if (spec.expireAfter === "Never") return Number.POSITIVE_INFINITY;
  return Date.parse(metadata.creationTimestamp ?? "") + durationMs(spec.expireAfter);
}

/** Why the node must be replaced, whatever that costs. */
export function dueOf(claim: NodeClaim, nowMs: number): Due | undefined {
  const drift = trueCondition(claim, "Drifted");
  if (drift) {
    const message = `it has drifted (${drift.message || drift.reason})`;
    return { reason: "Drifted", message, sinceMs: Date.parse(drift.lastTransitionTime) };
  }
  const sinceMs = expiresAtMs(claim);
  if (sinceMs > nowMs) return undefined;
  return { reason: "Expired", message: `it is older than expireAfter: ${claim.spec.expireAfter}`, sinceMs };
}

/** The workloads that this node's move would hand over. Each makes one move at a time. */
export function handedFamiliesOf(member: Member): string[] {
  const asked = moveOf(member)?.handovers?.map(({ namespace, pod }) => `${namespace}/${pod}`) ?? [];
  return [...member.pods.filter(offersHandover).map(({ metadata }) => keyOf(metadata)), ...asked].map(familyOf);
}

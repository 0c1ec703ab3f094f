import type { NodeMove } from "../../kinds/node-move.ts";
import type { Cause } from "../../planner/result.ts";
import { taintSettleMs } from "../claims.ts";
import type { Hold } from "./fleet.ts";
import type { Answer } from "./handovers.ts";
import { holdOfCause } from "./holds.ts";
import { replacementFailed } from "./setbacks.ts";
import { pauseMessage, type Settings } from "./settings.ts";

export interface Replacement {
  readonly name: string;
  readonly state: "ready" | "starting" | "gone";
  /** What it waits for. */
  readonly message?: string | undefined;
  /** Since when it has not been Ready. */
  readonly sinceMs: number;
}

/** All that the next step of a voluntary move depends on. */
export interface MoveFacts {
  readonly move: Pick<NodeMove, "reason" | "phase" | "since">;
  readonly settings: Settings;
  readonly isDrifted: boolean;
  /** Undefined while the node lacks the taint of its phase. */
  readonly taintedAtMs: number | undefined;
  readonly replacements: readonly Replacement[];
  /** The pods on the node that do not end with it, as `namespace/name`. */
  readonly pods: readonly string[];
  /** How many of those offer a Handover and have not been asked. */
  readonly unasked: number;
  readonly answers: readonly Answer[];
  /** What holds the node now, with no credit for an offer to move a volume. */
  readonly pins: readonly Cause[];
}

export type MoveStep =
  | { readonly kind: "taint" | "ask" | "commit" }
  | { readonly kind: "wait"; readonly message: string; readonly forMs: number }
  | { readonly kind: "cancel"; readonly hold: Hold };

/** How long after a Handover's end its volume may take to be deleted. */
const volumeLagMs = 60_000;
/** Another node's drain can use up a disruption budget for a while. */
const evictionPatienceMs = 120_000;
const lookAgainMs = 5000;

const cancel = (reason: string, message: string): MoveStep => ({ kind: "cancel", hold: { reason, message } });
const wait = (message: string, forMs = lookAgainMs): MoveStep => ({ kind: "wait", message, forMs });
const inWords = (ms: number): string => (ms % 60_000 === 0 ? `${ms / 60_000} min` : `${ms / 1000} s`);

/** The next step towards the commit point. The disruption loop, which can plan, ends the phases before `HandingOver`. */
export function nextMoveStep(facts: MoveFacts, nowMs: number): MoveStep {
  const { move, settings, replacements, taintedAtMs } = facts;
  const objection = objectionTo(facts, nowMs);
  if (objection) return objection;
  if (taintedAtMs === undefined) return { kind: "taint" };
  if (move.phase === "Queued") return queue(facts, nowMs);
  const starting = replacements.find(({ state }) => state === "starting");
  if (starting) return wait(`waiting for NodeClaim/${starting.name} to be Ready`);
  if (move.phase === "HandingOver") return handOver(facts, taintedAtMs, nowMs);
  // Time in the queue has its own phase, so this is only a wait for other nodes to start.
  if (nowMs - Date.parse(move.since) <= settings.replacementTimeoutMs) return wait("checking that its pods have room");
  return cancel("NoRoom", `its pods had no Ready node to go to within ${inWords(settings.replacementTimeoutMs)}`);
}

/** A drain has no time limit, so a queued node waits only for as long as one move may take to reach its commit point. */
function queue({ move, settings }: MoveFacts, nowMs: number): MoveStep {
  const patienceMs = settings.replacementTimeoutMs + settings.handoverTimeoutMs;
  if (nowMs - Date.parse(move.since) <= patienceMs) return wait("waiting for its turn in the pool's budget");
  return cancel(
    "QueueTimedOut",
    `its turn did not come within ${inWords(patienceMs)}; see what the pool's leaving nodes wait for`,
  );
}

function objectionTo(
  { move, settings, isDrifted, replacements, pods, pins }: MoveFacts,
  nowMs: number,
): MoveStep | undefined {
  if (settings.pausedBy) return cancel("Paused", pauseMessage(settings.pausedBy));
  if (move.reason === "Drifted" && !isDrifted) return cancel("NoLongerDrifted", "the node matches its pool again");
  const pin = pins.find(({ rule }) => rule === "DoNotDisrupt" || rule === "BarePod");
  if (pin) return { kind: "cancel", hold: holdOfCause(pin) };
  if (move.reason === "Empty" && pods.length > 0) return cancel("PodArrived", `Pod/${pods[0]} arrived on the node`);
  for (const { name, state, message, sinceMs } of replacements) {
    if (state === "gone") return cancel(replacementFailed, `its replacement NodeClaim/${name} was removed`);
    if (state === "ready" || nowMs - sinceMs <= settings.replacementTimeoutMs) continue;
    const late = `its replacement NodeClaim/${name} was not Ready within ${inWords(settings.replacementTimeoutMs)}`;
    return cancel(replacementFailed, message ? `${late} (${message})` : late);
  }
  return undefined;
}

function handOver({ move, settings, unasked, answers, pins }: MoveFacts, taintedAtMs: number, nowMs: number): MoveStep {
  const failed = answers.find(({ state }) => state !== "Awaited" && state !== "Completed");
  if (failed) {
    const hold = { reason: `Handover${failed.state}`, message: failed.message };
    return { kind: "cancel", hold: failed.retryAtMs ? { ...hold, untilMs: failed.retryAtMs } : hold };
  }
  const sinceMs = Date.parse(move.since);
  const awaited = answers.find(({ state }) => state === "Awaited");
  if ((awaited || unasked > 0) && nowMs - sinceMs > settings.handoverTimeoutMs) {
    return cancel("HandoverTimedOut", `its Handovers took over ${inWords(settings.handoverTimeoutMs)}, the pool's cap`);
  }
  if (unasked > 0) return { kind: "ask" };
  if (awaited) return wait(awaited.message);

  // A responder writes its own times, and must not hold the budget with one from the future.
  const doneAtMs = Math.min(
    Math.max(sinceMs, ...answers.map(({ atMs = 0 }) => atMs)),
    sinceMs + settings.handoverTimeoutMs,
  );
  const pin = pins.find(({ rule }) => rule === "LocalVolume") ?? pins[0];
  if (pin) {
    const patienceMs = pin.rule !== "LocalVolume" ? evictionPatienceMs : answers.length > 0 ? volumeLagMs : 0;
    return nowMs - doneAtMs < patienceMs ? wait(pin.message) : { kind: "cancel", hold: holdOfCause(pin) };
  }
  const unsettledMs = taintedAtMs + taintSettleMs - nowMs;
  return unsettledMs > 0 ? wait("no new pod is admitted", unsettledMs) : { kind: "commit" };
}

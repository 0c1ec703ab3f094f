import type { Instance } from "../controller/observed.ts";
import { suspension } from "../controller/suspension.ts";
import { nameOf } from "../protocol/authority.ts";
import { isFenced } from "../protocol/fenced.ts";
import { staying } from "../protocol/membership.ts";
import { hasBegun, heirOf } from "./heir.ts";
import { copySeconds, degradation } from "./offer.ts";
import type { Request } from "./requests.ts";
import { inStep, isDown, isLeaving, requestFor, type Scene, siteIn, spareOf } from "./scene.ts";

export type MoveStep =
  | { readonly do: "wait" | "refuse"; readonly why: string }
  | { readonly do: "switch-over"; readonly heir: Instance; readonly why: string }
  /** The instance goes for good, with its volume. `early` is before its replacement has a node. */
  | { readonly do: "retire"; readonly early: boolean; readonly why: string }
  /** Its pod goes, and the next one takes the volume to another node. */
  | { readonly do: "release"; readonly why: string };

export interface Move {
  readonly request: Request;
  readonly step: MoveStep;
  /** The Cluster is to have one instance more than its spec says. */
  readonly needsSpare: boolean;
  /** Rather than let the spare share a node, it would give up a replica. */
  readonly canGiveUp: boolean;
}

/** This long before a deadline a voter is dropped, so that no commit waits for a dead node, and a disk is let go. */
const lastMomentMs = 15_000;

/**
 * The next step for each request. Only one is under way, and the others wait or are refused. Nothing is remembered but
 * whether a request was accepted: a spare serves whichever move is first, and is scaled away when there is none.
 */
export function nextMoves(scene: Scene): Move[] {
  const idle = (request: Request, step: MoveStep): Move => ({ request, step, needsSpare: false, canGiveUp: false });
  let current: Request | undefined;
  return inTurn(scene).map((request) => {
    const { instance, deadlineMs } = request;
    if (scene.record.members[instance.id]?.state !== "active") {
      // A pod on a dead node may never end.
      const overdue = Date.parse(instance.pod?.metadata.deletionTimestamp ?? "") < scene.nowMs;
      if (!overdue) current ??= request;
      return idle(request, { do: "wait", why: `${instance.name} and its volume are being removed` });
    }
    const fenced = isFenced(scene.record, instance.id) ? `${instance.name} is fenced` : undefined;
    const isNew = deadlineMs === undefined && !isDown(scene, instance) && !wasAccepted(scene, request);
    const trouble = suspension(scene) ?? fenced ?? (isNew && degradation(scene));
    if (trouble) return idle(request, { do: "refuse", why: trouble });
    if (current) return idle(request, { do: "wait", why: `it waits its turn, after ${current.instance.name}` });
    current = request;
    return advance(scene, request);
  });
}

function wasAccepted({ cluster }: Scene, { instance, handover }: Request): boolean {
  const moves = cluster.status?.moves ?? [];
  return moves.some((move) => move.instance === instance.name && move.handover === handover && !move.refused);
}

/**
 * Against a deadline the primary comes first. Otherwise it comes last, so that one switchover is enough, and what is
 * down comes first, since the other moves wait for it.
 */
function inTurn(scene: Scene): Request[] {
  const { record, requests } = scene;
  const turnOf = ({ instance, deadlineMs }: Request): number => {
    const leads = instance.id === record.primary;
    if (record.members[instance.id]?.state !== "active") return 2;
    if (deadlineMs !== undefined) return leads ? 0 : 1;
    return leads ? 5 : isDown(scene, instance) ? 3 : 4;
  };
  return requests.toSorted(
    (one, other) =>
      turnOf(one) - turnOf(other) ||
      (one.deadlineMs ?? 0) - (other.deadlineMs ?? 0) ||
      other.instance.serial - one.instance.serial,
  );
}

/** What a move depends on. */
interface Footing {
  /** Its replacement is made while it still runs. Otherwise its volume follows it. */
  readonly copies: boolean;
  /** Every other instance that the spec asks for is in step. */
  readonly whole: boolean;
  /** And so is a spare, on a node that stays. */
  readonly covered: boolean;
  /** Enough others are in step for commits to go on without it, and for two copies to remain. */
  readonly dispensable: boolean;
  readonly noRoom: string | undefined;
  readonly leftMs: number;
}

function footingOf(scene: Scene, { instance, deadlineMs, cause }: Request): Footing {
  const { cluster, record, settings } = scene;
  const wanted = cluster.spec.instances;
  const spare = spareOf(scene);
  const others = inStep(scene).filter(({ id }) => id !== instance.id).length;
  const acks = settings.policy.durability === "required" ? settings.policy.acks : 0;
  const standbys = staying(record, scene.instances).filter(({ id }) => id !== record.primary);
  const heirless = instance.id === record.primary && standbys.every((standby) => isLeaving(scene, standby));
  const whole = others >= wanted - 1;
  // What is down is replaced one for one, even if another is down too.
  const madeUpFor =
    others >= wanted || (isDown(scene, instance) && spare !== undefined && inStep(scene).includes(spare));
  // If its replacement finds no room either, the spec may be at fault, and undoing that should bring it back.
  const dispensable = cause !== "NoRoom" && others - 1 >= Math.max(1, acks);
  // To share a node is tried before a refusal.
  const homeless = spare && ((whole && dispensable) || !spare.mustShare) ? scene.homeless.get(spare.id) : undefined;
  // A spare that leads already cannot be taken back, and its own move waits for this one to end.
  const isNext = spare?.id === record.primary && requestFor(scene, spare) !== undefined;
  return {
    copies: siteIn(scene, instance).local || wanted - 2 < acks || heirless || spare !== undefined,
    whole,
    covered: madeUpFor && !(spare && spare.id !== instance.id && !isNext && isLeaving(scene, spare)),
    dispensable,
    noRoom: scene.inadmissible ?? (homeless === undefined ? undefined : `no node takes ${spare?.name}: ${homeless}`),
    leftMs: (deadlineMs ?? Infinity) - scene.nowMs,
  };
}

function advance(scene: Scene, request: Request): Move {
  const { record } = scene;
  const footing = footingOf(scene, request);
  const { copies, whole, dispensable, leftMs } = footing;
  const own = request.instance.id === record.primary ? primaryStep : standbyStep;
  const step: MoveStep = record.election
    ? { do: "wait", why: "a new primary is being chosen" }
    : (own(scene, request, footing) ?? waitingStep(scene, request, footing));
  const pressing = leftMs < Infinity || isDown(scene, request.instance);
  const mayStart = (whole || pressing) && !scene.inadmissible && step.do !== "release";
  const needsSpare = copies && (spareOf(scene) !== undefined || mayStart);
  return { request, step, needsSpare, canGiveUp: whole && dispensable };
}

function primaryStep(scene: Scene, { instance }: Request, footing: Footing): MoveStep | undefined {
  const { copies, whole, covered, dispensable, noRoom, leftMs } = footing;
  const urgent = leftMs < Infinity;
  const heir = heirOf(scene, { urgent });
  // Once it has been asked for, the primary stops, and so nothing is in step for a moment.
  const begun = hasBegun(scene.record);
  const ready = covered || (whole && (!copies || (noRoom !== undefined && dispensable)));
  if (heir && (urgent || ready || begun)) return { do: "switch-over", heir, why: `${heir.name} takes over` };

  const alone = !scene.instances.some(({ id, healthy }) => id !== instance.id && healthy);
  if (heir || siteIn(scene, instance).local || !alone || begun) return undefined;
  const tooLate = leftMs < lastMomentMs + (spareOf(scene) ? 0 : copySeconds(instance) * 1000);
  const down = !instance.healthy && scene.cluster.spec.instances === 1;
  if (!tooLate && !down) return undefined;
  const why = down ? "it is down anyway" : "there is no time for a copy";
  return { do: "release", why: `${instance.name} restarts on another node with its volume, since ${why}` };
}

function standbyStep(scene: Scene, { instance }: Request, footing: Footing): MoveStep | undefined {
  const { copies, whole, covered, dispensable, noRoom, leftMs } = footing;
  const { name } = instance;
  if (inStep(scene).length === 0 || scene.record.successor) return undefined;
  const release = { do: "release", why: `${name} restarts on another node with its volume` } as const;
  if (!copies) return whole || leftMs < Infinity || isDown(scene, instance) ? release : undefined;
  if (covered) return { do: "retire", early: false, why: `${name} is replaced` };
  if (spareOf(scene)?.id === instance.id && isDown(scene, instance)) {
    return { do: "retire", early: false, why: `${name} is a spare that cannot run` };
  }
  if (noRoom !== undefined && whole && dispensable) {
    return { do: "retire", early: true, why: `${name} is given up before it is replaced, since ${noRoom}` };
  }
  if (leftMs >= lastMomentMs) return undefined;
  if (!siteIn(scene, instance).local) return release;
  // Where commits would block without it, it serves to the end.
  if (!dispensable && scene.settings.policy.durability === "required") return undefined;
  return { do: "retire", early: false, why: `${name} is given up, since its node is about to go` };
}

function waitingStep(scene: Scene, { instance, deadlineMs }: Request, { noRoom, whole }: Footing): MoveStep {
  if (noRoom !== undefined && (whole || scene.inadmissible)) {
    const loss = scene.cluster.spec.instances === 1 ? "it is the only instance" : "the quorum needs it";
    const why = `there is no room to replace ${instance.name}, and ${loss}; ${noRoom}`;
    return { do: deadlineMs === undefined ? "refuse" : "wait", why };
  }
  const { successor } = scene.record;
  if (successor) return { do: "wait", why: `${nameOf(scene.record, successor)} takes over` };
  const steady = inStep(scene);
  const awaited = staying(scene.record, scene.instances).findLast(
    (each) => each !== instance && !steady.includes(each),
  );
  const homeless = awaited && !awaited.pod?.spec?.nodeName;
  if (homeless) return { do: "wait", why: `it waits for ${awaited.name} to get a node` };
  return {
    do: "wait",
    why: `it waits for ${awaited ? "every other instance to be in step" : "a replica on a node that stays"}`,
  };
}

import type { Change, Intent } from "../controller/intent.ts";
import { type Instance, sharesNodeAnnotation } from "../controller/observed.ts";
import { withMember } from "../protocol/authority.ts";
import { evictionAllowed, moveAnnotations } from "./annotations.ts";
import { acceptSpot, relaxation } from "./avoidance.ts";
import type { Move } from "./next-move.ts";
import { offerOf } from "./offer.ts";
import { type Scene, spareOf } from "./scene.ts";

/** Time for the old node to go and for a new one to be asked for. */
const awaitNodeMs = 5 * 60_000;

/** Turns the moves' steps into what the operator writes. */
export function intentOf(scene: Scene, moves: readonly Move[]): Intent {
  const spare = spareOf(scene);
  const copying = moves.find(({ needsSpare }) => needsSpare);
  const [switchover] = moves.flatMap(({ step, request: { node, deadlineMs } }) =>
    step.do === "switch-over"
      ? [{ heir: step.heir, why: `which leaves ${node}`, urgent: deadlineMs !== undefined }]
      : [],
  );
  const holdsOut = (instance: Instance): boolean =>
    Date.parse(instance.claim.metadata.annotations?.[moveAnnotations.awaitsNode] ?? "") > scene.nowMs ||
    (instance === spare && copying?.canGiveUp === true);
  const relaxations = scene.instances
    .filter(({ id }) => scene.homeless.has(id))
    .flatMap((instance) => relaxation(instance, instance === spare) ?? []);
  return {
    moving: moves.some(({ step }) => step.do !== "refuse"),
    spare: copying && { annotations: concessionsOf(copying.request.instance) },
    switchover,
    keptApart: scene.instances.filter(holdsOut).map(({ id }) => id),
    changes: [...moves.flatMap((move) => changesOf(scene, move)), ...relaxations, ...annotations(scene, moves)],
  };
}

/** A replacement need not wait again for a kind of node that did not come for the original. */
function concessionsOf({ claim, pod }: Instance): Record<string, string> {
  // One that is stuck at its volume's node never asked for another.
  if (!pod?.spec?.nodeName) return {};
  const inherited: readonly string[] = [sharesNodeAnnotation, moveAnnotations.acceptsSpot];
  return Object.fromEntries(
    Object.entries(claim.metadata.annotations ?? {}).filter(([key]) => inherited.includes(key)),
  );
}

function changesOf(scene: Scene, move: Move): Change[] {
  const { record, nowMs } = scene;
  const { step, request } = move;
  const { id, name, pod } = request.instance;
  if (step.do === "refuse" && request.cause === "Spot" && move.needsSpare) return [acceptSpot(request.instance)];
  if (step.do === "release" && pod && !pod.metadata.deletionTimestamp && !leavesItToEviction(scene, move)) {
    return [{ do: "delete-pod", pod, why: `it leaves ${request.node}` }];
  }
  if (step.do !== "retire") return [];
  const spare = spareOf(scene);
  if (step.early && spare && !spare.claim.metadata.annotations?.[moveAnnotations.awaitsNode]) {
    const until = new Date(nowMs + awaitNodeMs).toISOString();
    return [{ do: "annotate-claim", instance: spare, annotations: { [moveAnnotations.awaitsNode]: until } }];
  }
  const member = { ...record.members[id], name, state: "leaving" as const };
  return [{ do: "record", record: withMember(record, id, member), why: step.why }];
}

/** `kubectl drain` retries by name: were the pod deleted for it, it would go on to evict the next pod of that name. */
function leavesItToEviction({ cluster }: Scene, { request, step }: Move): boolean {
  return step.do === "release" && request.cause === "Eviction" && cluster.spec.instances > 1;
}

function annotations(scene: Scene, moves: readonly Move[]): Change[] {
  const { election, successor, quorum, enabled } = scene.record;
  // A write to a pod now could make the new primary's agent lose the one that moves the Service.
  if (election?.planned || successor || (quorum.acks === 0 && enabled.acks > 0)) return [];
  return scene.instances.flatMap((instance): Change[] => {
    const { pod } = instance;
    if (!pod || pod.metadata.deletionTimestamp) return [];
    const move = moves.find(({ request }) => request.instance.id === instance.id);
    const answer = move && (leavesItToEviction(scene, move) ? evictionAllowed : move.step.why);
    const wanted = {
      ...offerOf(scene, instance, move !== undefined && move.step.do !== "refuse"),
      [moveAnnotations.evictionAnswer]: move?.request.cause === "Eviction" ? (answer ?? null) : null,
    };
    const inForce = Object.entries(wanted).every(([key, value]) => (pod.metadata.annotations?.[key] ?? null) === value);
    return inForce ? [] : [{ do: "annotate-pod", pod, annotations: wanted }];
  });
}

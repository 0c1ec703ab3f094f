/** Takes back each hold that a part has on the cluster, once its operator has stopped. */
import { clusterLabels } from "../../kinds/cluster-names.ts";
import { LocalSnapshot } from "../../kinds/local-snapshot.ts";
import { LocalVolume } from "../../kinds/local-volume.ts";
import { disruptedTaint, nodeLabels, reservedAnnotation, terminationFinalizer } from "../../kinds/node-labels.ts";
import { queuedTaint, surplusTaint } from "../../kinds/node-move.ts";
import { surgedLabel } from "../../kinds/surge.ts";
import { VolumeSnapshot, VolumeSnapshotContent } from "../../kinds/volume-snapshot.ts";
import type { Client } from "../../kube/client.ts";
import { Node, PersistentVolume, PersistentVolumeClaim, Pod, type Taint } from "../../kube/generated/core.ts";
import { groupOf, type Kind, type Stored } from "../../kube/kind.ts";
import { membership } from "../../nodes/surge/responder.ts";
import { finalizerOf } from "../../sdk/controller.ts";
import { Handover, handoverAnnotations } from "../../sdk/index.ts";
import { reclaimFinalizer } from "../../storage/provision/persistent-volume.ts";
import { controlledAnnotation, finalizers, hasFinalizer, without } from "../../storage/snapshot/names.ts";
import { declaredOperators } from "../operators.ts";
import { originals } from "../ownership.ts";
import type { Part } from "../parts.ts";
import { amendment, deletion, listAny, type Step } from "./step.ts";

interface Hold {
  readonly kind: Kind;
  readonly names: readonly string[];
  applies?(object: Stored): boolean;
}

/** The stock snapshot controller uses the same names on the objects that are its own. */
const isControlled = ({ metadata }: Stored): boolean => metadata.annotations?.[controlledAnnotation] !== undefined;

/** The finalizers that controllers add by hand. Those of `finalize` are read from the declarations. */
const addedByHand: Readonly<Record<Part, readonly Hold[]>> = {
  nodes: [{ kind: Node, names: [terminationFinalizer] }],
  postgres: [],
  storage: [
    ...[PersistentVolume, LocalVolume, LocalSnapshot].map((kind) => ({ kind, names: [reclaimFinalizer] })),
    { kind: PersistentVolumeClaim, names: [finalizers.claim] },
    { kind: VolumeSnapshot, names: [finalizers.bound, finalizers.asSource], applies: isControlled },
    { kind: VolumeSnapshotContent, names: [finalizers.content], applies: isControlled },
  ],
};

/** An original puts finalizers of the same names on these. */
const isShared = (kind: Kind): boolean =>
  kind === Node || originals.some(({ groups }) => groups.includes(groupOf(kind.apiVersion)));

async function* finalizerSteps(client: Client, part: Part, isOwner: boolean): AsyncGenerator<Step> {
  const declared = declaredOperators[part].controllers.flatMap((controller): Hold[] => {
    const { kind, finalize, filter } = controller;
    return kind && finalize ? [{ kind, names: [finalizerOf(controller, kind)], applies: filter }] : [];
  });
  for (const { kind, names, applies = () => true } of [...declared, ...addedByHand[part]]) {
    if (isShared(kind) && !isOwner) continue;
    for (const object of await listAny(client, kind)) {
      if (applies(object) && names.some((name) => hasFinalizer(object, name)))
        yield amendment(client, kind, object, "remove the finalizer of", (latest) => without(latest, ...names));
    }
  }
}

const isReserved = ({ metadata }: Node): boolean => metadata.annotations?.[reservedAnnotation] !== undefined;

/** Calls off the moves that were under way, so that no node stays closed and no pod stays out of its ReplicaSet. */
async function* callOffMoves(client: Client, isOwner: boolean): AsyncGenerator<Step> {
  const ours = [queuedTaint, surplusTaint, ...(isOwner ? [disruptedTaint] : [])];
  const isOurTaint = ({ key }: Taint): boolean => ours.some((taint) => taint.key === key);
  for (const object of await listAny(client, Handover)) yield deletion(client, { kind: Handover, object });
  for (const pod of await listAny(client, Pod, surgedLabel))
    yield amendment(client, Pod, pod, "return to its ReplicaSet", (latest) => membership(latest, true));
  for (const node of await listAny(client, Node, nodeLabels.nodePool)) {
    if (!isReserved(node) && !node.spec?.taints?.some(isOurTaint)) continue;
    yield amendment(client, Node, node, "open to pods", (latest) => ({
      metadata: { annotations: { [reservedAnnotation]: null } },
      spec: {
        taints: latest.spec?.taints?.filter((taint) => !isOurTaint(taint)),
        ...(isReserved(latest) && { unschedulable: null }),
      },
    }));
  }
}

/** Nobody would answer, and the nodes part would launch a replacement for each question. */
async function* withdrawOffers(client: Client): AsyncGenerator<Step> {
  const annotations = { [handoverAnnotations.responder]: null, [handoverAnnotations.seconds]: null };
  for (const pod of await listAny(client, Pod, clusterLabels.instanceName)) {
    if (pod.metadata.annotations?.[handoverAnnotations.responder] !== undefined)
      yield amendment(client, Pod, pod, "withdraw the offer to move", () => ({ metadata: { annotations } }));
  }
}

/** Unless Amarre `isOwner` of the part's kinds, only what bears a name of its own is taken back. */
export async function* release(client: Client, part: Part, isOwner: boolean): AsyncGenerator<Step> {
  if (part === "nodes") yield* callOffMoves(client, isOwner);
  if (part === "postgres") yield* withdrawOffers(client);
  yield* finalizerSteps(client, part, isOwner);
}

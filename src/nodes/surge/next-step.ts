import { surgedLabel } from "../../kinds/surge.ts";
import type { Deployment, ReplicaSet } from "../../kube/generated/apps.ts";
import type { PersistentVolumeClaim, Pod } from "../../kube/generated/core.ts";
import { controllerOf } from "../../kube/kind.ts";
import { handoverAnnotations, trueCondition } from "../../sdk/index.ts";

export interface Observed {
  readonly pod: Pod;
  readonly replicaSet: ReplicaSet | undefined;
  readonly deployment: Deployment | undefined;
  /** The pods that the Deployment selects. */
  readonly siblings: readonly Pod[];
  readonly claims: readonly PersistentVolumeClaim[];
  readonly askedMs: number;
  readonly nowMs: number;
}

export interface Step {
  readonly action: "release" | "wait" | "remove" | "refuse";
  readonly why: string;
}

export const isReleased = ({ metadata }: Pod): boolean => metadata.labels?.[surgedLabel] !== undefined;

export function nextStep(observed: Observed): Step {
  const { pod, deployment, replicaSet, siblings, askedMs, nowMs } = observed;
  if (pod.metadata.annotations?.[handoverAnnotations.responder] !== "surge")
    return { action: "refuse", why: `the pod lacks the annotation ${handoverAnnotations.responder}: surge` };
  if (!deployment?.spec) return { action: "refuse", why: "surge moves only the pods of a Deployment" };
  const name = `Deployment ${deployment.metadata.name}`;
  if (!isReleased(pod)) {
    if (!trueCondition(pod, "Ready"))
      return { action: "remove", why: "the pod was not Ready, so it was not waited for" };
    const obstacle = whyNotTwoAtOnce(deployment, observed.claims);
    return obstacle ? { action: "refuse", why: obstacle } : { action: "release", why: `${name} starts a replacement` };
  }

  const { replicas = 1, minReadySeconds = 0, progressDeadlineSeconds = 600 } = deployment.spec;
  const members = siblings.filter(
    ({ metadata }) => !metadata.deletionTimestamp && controllerOf(metadata)?.kind === "ReplicaSet",
  );
  const beside = members.find(
    ({ metadata, spec }) =>
      spec?.nodeName === pod.spec?.nodeName && Date.parse(metadata.creationTimestamp ?? "") > askedMs,
  );
  if (beside)
    return {
      action: "refuse",
      why: `the replacement, ${beside.metadata.name}, was placed on the node that is leaving`,
    };
  const available = members.filter((member) => {
    const ready = trueCondition(member, "Ready");
    return (
      ready && (minReadySeconds === 0 || nowMs - Date.parse(ready.lastTransitionTime ?? "") >= minReadySeconds * 1000)
    );
  }).length;
  if (available >= replicas) return { action: "remove", why: `${name} has all its replicas without the pod` };

  const failure = trueCondition(replicaSet, "ReplicaFailure");
  if (failure) return { action: "refuse", why: `${name} cannot make another pod: ${failure.message}` };
  const count = `${name} has ${available} of ${replicas} replicas available without the pod`;
  return nowMs - askedMs > progressDeadlineSeconds * 1000
    ? { action: "refuse", why: `${count}, and its progressDeadlineSeconds have passed` }
    : { action: "wait", why: count };
}

function whyNotTwoAtOnce({ metadata, spec }: Deployment, claims: readonly PersistentVolumeClaim[]): string | undefined {
  if (spec?.strategy?.type === "Recreate")
    return `Deployment ${metadata.name} has the strategy Recreate, so its pods must not overlap`;
  const single = claims.find((claim) => !claim.spec?.accessModes?.some((mode) => mode.endsWith("Many")));
  return single && `PersistentVolumeClaim ${single.metadata.name} can be used by one node at a time`;
}

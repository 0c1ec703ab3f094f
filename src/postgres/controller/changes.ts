import { grownSizeOf } from "../../kinds/cluster-storage.ts";
import type { Pod } from "../../kube/generated/core.ts";
import type { DraftOf, MergePatch, Stored } from "../../kube/kind.ts";
import { toUnits } from "../../kube/quantity.ts";
import { type Switchover, steerSwitchover } from "../handover/heir.ts";
import { type Authority, revised, sameQuorum } from "../protocol/authority.ts";
import { nextMembership, staying } from "../protocol/membership.ts";
import type { InstanceId } from "../protocol/wire.ts";
import { rolePatch } from "../routing.ts";
import { type Instance, isReady, type Observed } from "./observed.ts";

type Annotations = Readonly<Record<string, string>>;

export type Change =
  | { readonly do: "record"; readonly record: Authority; readonly why?: string }
  | { readonly do: "create-claim"; readonly serial: number; readonly annotations?: Annotations }
  | {
      readonly do: "annotate-claim";
      readonly instance: Instance;
      readonly annotations: Annotations;
      readonly warning?: { readonly reason: string; readonly message: string };
    }
  | { readonly do: "annotate-pod"; readonly pod: Stored<Pod>; readonly annotations: Record<string, string | null> }
  | { readonly do: "grow-claim" | "delete-claim" | "share-node" | "create-pod"; readonly instance: Instance }
  | { readonly do: "label-pod"; readonly pod: Stored<Pod>; readonly patch: MergePatch<Pod> }
  /** With a `successor`, only if the API server would admit that. */
  | {
      readonly do: "delete-pod";
      readonly pod: Stored<Pod>;
      readonly why: string;
      readonly successor?: DraftOf<typeof Pod>;
    };

/** What the moves between nodes ask of the operator. */
export interface Intent {
  /** No update begins meanwhile. */
  readonly moving: boolean;
  /** One instance more than the spec says, whose claim gets these annotations. */
  readonly spare?: { readonly annotations: Annotations } | undefined;
  readonly switchover?: Switchover | undefined;
  /** The instances that are not to share a node yet. */
  readonly keptApart: readonly InstanceId[];
  readonly changes: readonly Change[];
}

const noIntent: Intent = { moving: false, keptApart: [], changes: [] };

/** What the operator does next. The changes are independent, so one that fails holds up no other. */
export function nextChanges(observed: Observed, intent = noIntent): Change[] {
  const { cluster, record, instances } = observed;
  const wanted = cluster.spec.instances + (intent.spare ? 1 : 0);
  const repairs = [...instances.flatMap((instance) => repairsOf(observed, instance)), ...strayPods(observed)].filter(
    (change) => !(change.do === "share-node" && intent.keptApart.includes(change.instance.id)),
  );
  const besides = [...repairs, ...intent.changes.filter((change) => change.do !== "record")];
  const membership = nextMembership(record, wanted, instances);
  if (membership) return [{ do: "record", ...membership }, ...besides];

  const serial = Math.max(record.lastSerial, ...instances.map((instance) => instance.serial)) + 1;
  const missing = staying(record, instances).length < wanted;
  const next =
    steerSwitchover(observed, intent.switchover) ??
    intent.changes.find((change) => change.do === "record") ??
    (missing ? ({ do: "create-claim", serial, ...intent.spare } as const) : undefined) ??
    (intent.moving ? undefined : nextUpdate(observed)) ??
    nextRestart(observed);
  return next ? [next, ...besides] : besides;
}

/** Every instance does its duty, and every standby is a proven voter. Only then is one disturbed on purpose. */
export function isSettled({ cluster, record, instances }: Observed): boolean {
  const wanted = cluster.spec.instances;
  const whole = Object.keys(record.members).length === wanted && staying(record, instances).length === wanted;
  const proven = sameQuorum(record.quorum, record.enabled) && record.quorum.voters.length === wanted - 1;
  return whole && proven && !record.election && !record.successor && instances.every(({ healthy }) => healthy);
}

function repairsOf(observed: Observed, instance: Instance): Change[] {
  const { cluster, record } = observed;
  const { id, claim, pod } = instance;
  const state = record.members[id]?.state;
  if (state === undefined) return [];
  const remove = (why: string): Change[] =>
    pod && !pod.metadata.deletionTimestamp ? [{ do: "delete-pod", pod, why }] : [];
  if (state === "retired") {
    // While the primary's volume is going, this one may be the only copy that is left.
    if (!instance.doomed && observed.instances.find((each) => each.id === record.primary)?.doomed !== false) return [];
    return [
      ...remove("it is retired"),
      ...(claim.metadata.deletionTimestamp ? [] : [{ do: "delete-claim", instance } as const]),
    ];
  }
  if (!pod) return instance.doomed ? [] : [{ do: "create-pod", instance }];
  if (pod.status?.phase === "Failed" || pod.status?.phase === "Succeeded") return remove("it has ended");
  if (instance.outdated && costsNothingToReplace(observed, instance)) return remove("its spec has changed");

  const changes: Change[] = [];
  const patch = rolePatch(pod, record, id);
  if (patch) changes.push({ do: "label-pod", pod, patch });
  if (instance.mustShare) changes.push({ do: "share-node", instance });
  const asked = toUnits(claim.spec?.resources?.requests?.storage ?? 0);
  if (claim.status?.phase === "Bound" && asked < toUnits(grownSizeOf(cluster.spec.storage)))
    changes.push({ do: "grow-claim", instance });
  return changes;
}

/** A claim can go before a pod that was never scheduled. */
function strayPods({ record, instances, pods }: Observed): Change[] {
  const names = [...instances, ...Object.values(record.members)].map(({ name }) => name);
  return pods
    .filter(({ metadata }) => !names.includes(metadata.name) && !metadata.deletionTimestamp)
    .map((pod) => ({ do: "delete-pod", pod, why: "its claim is gone" }));
}

/** So that a change which broke an instance can be undone, without ever reaching a primary that still works. */
function costsNothingToReplace({ record, instances }: Observed, { id, pod, doomed }: Instance): boolean {
  // Its claim would go with its pod.
  if (doomed) return false;
  if (!pod?.status?.containerStatuses?.some(({ state }) => state?.running) && !isReady(pod)) return true;
  if (isReady(pod) || record.election) return false;
  return id !== record.primary || instances.every((other) => other.id === id || !isReady(other.pod));
}

function standbysFirst({ record, instances }: Observed): Instance[] {
  return instances.toSorted((one, other) => Number(one.id === record.primary) - Number(other.id === record.primary));
}

/** The primary comes last, and hands over to a standby as its pod stops. */
function nextUpdate(observed: Observed): Change | undefined {
  const instance = isSettled(observed) ? standbysFirst(observed).find(({ outdated }) => outdated) : undefined;
  return (
    instance?.pod && { do: "delete-pod", pod: instance.pod, why: "its spec has changed", successor: instance.wantedPod }
  );
}

/** Settings that need a restart reach the primary only when every standby has come back on them. */
function nextRestart(observed: Observed): Change | undefined {
  const { record, settings, instances } = observed;
  const { digest } = settings.tuning;
  const next = standbysFirst(observed).find(({ report }) => report?.needsRestart);
  if (!next) return record.restart && { do: "record", record: revised(record, { restart: undefined }) };
  if (record.restart?.instance === next.id && record.restart.settings === digest) return undefined;
  if (instances.some(({ report }) => report?.settings !== digest || report.refusal !== undefined)) return undefined;
  // A standby whose replay has stopped for want of the new settings is not healthy, and loses nothing by a restart.
  if (!isSettled(observed) && (next.healthy || next.id === record.primary)) return undefined;
  const restart = { instance: next.id, settings: digest };
  return { do: "record", record: revised(record, { restart }), why: `${next.name} restarts to take up new settings` };
}

import { localStorage } from "../kinds/local-storage.ts";
import { nodeLabels } from "../kinds/node-labels.ts";
import type { Container, ContainerStatus, Volume } from "../kube/generated/core.ts";
import { remembered, sortedBy } from "../planner/collections.ts";
import type { Cause } from "../planner/result.ts";
import { attachmentPrefix, nodeNameKey, type PodShape, type PodTerm, wholeCluster } from "../planner/snapshot.ts";
import type { Admitted } from "./snapshot-admission.ts";
import { handoverOf } from "./snapshot-evictions.ts";
import { limitRangeBreach, podRequests, tidy } from "./snapshot-requests.ts";
import { type RuleContext, rulesOf } from "./snapshot-rules.ts";
import type { Labelled } from "./snapshot-selectors.ts";
import type { Subject } from "./snapshot-subjects.ts";
import type { VolumeUse } from "./snapshot-volumes.ts";

export interface ShapeContext extends RuleContext {
  readonly admit: (spec: Subject["spec"], namespace: string) => Admitted;
  /** How many pods name each claim. */
  readonly claimUsers: ReadonlyMap<string, number>;
  /** The CSI drivers that have an attach limit on some node. */
  readonly limitedDrivers: ReadonlySet<string>;
}

/** A shape before it is known which selectors match it, since that takes every other pod's rules. */
export interface ShapeDraft {
  readonly shape: Omit<PodShape, "matches">;
  readonly pod: Labelled;
  /** Selectors that stand for a shared claim. */
  readonly shares: readonly string[];
  readonly claims: readonly string[];
  readonly bindable: boolean;
  readonly blocked: Cause | undefined;
}

const uncheckedVolumes = ["awsElasticBlockStore", "gcePersistentDisk", "azureDisk", "iscsi", "rbd", "csi"] as const;

/** Drafts the pods of one workload once, although their names, nodes and tokens differ. */
export function drafter(context: ShapeContext): (subject: Subject) => ShapeDraft {
  const drafts = new Map<string, ShapeDraft>();
  const asked = ({ resources, ports, restartPolicy }: Container) => [resources, ports, restartPolicy];
  const held = ({ name, resources }: ContainerStatus) => resources && [name, resources.requests];
  return (subject) => {
    const { pod, namespace, metadata, stored, spec, status, claims, scratchClaims } = subject;
    if (!pod || claims.length + scratchClaims.length > 0) return draftShape(subject, context);
    const { containers, initContainers, volumes, nodeName: _, ...others } = spec;
    const key = JSON.stringify([
      [namespace, stored, metadata.labels, metadata.deletionTimestamp !== undefined],
      [others, containers.map(asked), initContainers?.map(asked), volumes?.some(isUnchecked)],
      [status?.containerStatuses?.map(held), status?.initContainerStatuses?.map(held)],
    ]);
    const draft = drafts.get(key) ?? draftShape(subject, context);
    // What blocks a pod is told with that pod's name.
    if (!draft.blocked) drafts.set(key, draft);
    return draft;
  };
}

function isUnchecked(volume: Volume): boolean {
  return uncheckedVolumes.some((source) => volume[source]);
}

function draftShape(subject: Subject, context: ShapeContext): ShapeDraft {
  const { namespace, metadata, status, stored } = subject;
  const { spec, limitRanges } = stored
    ? { spec: subject.spec, limitRanges: [] }
    : context.admit(subject.spec, namespace);
  const pod = { namespace, labels: metadata.labels ?? {}, terminating: metadata.deletionTimestamp !== undefined };
  const rules = rulesOf(spec, pod, context);
  const uses = [...subject.claims, ...subject.ownClaims, ...subject.scratchClaims];
  const requests = podRequests(spec, limitRanges, status);
  for (const driver of uses.flatMap(({ drivers }) => drivers).filter((it) => context.limitedDrivers.has(it))) {
    requests[attachmentPrefix + driver] = (requests[attachmentPrefix + driver] ?? 0) + 1;
  }
  // A responder copies local data to wherever the pod goes next.
  const copied = spec.nodeName !== undefined && handoverOf(metadata) !== undefined;
  for (const { disk } of uses) {
    if (disk && (copied || !disk.placed)) requests[localStorage] = (requests[localStorage] ?? 0) + disk.bytes;
  }
  const tying = uses.filter(({ terms, local }) => !terms.some((term) => term.length === 0) && !(local && copied));
  const shared = subject.claims.filter(({ object }) => (context.claimUsers.get(object) ?? 0) > 1);
  const [apart, together] = [shared.filter((use) => use.onePodOnly), shared.filter((use) => use.local && !use.bound)];
  // A cloud's disk is made in the zone of the first pod that mounts it.
  const zonal = shared.filter(
    (use) => !use.local && !use.bound && !use.manyNodes && use.drivers.some((it) => context.limitedDrivers.has(it)),
  );
  const usersOf = ({ object }: VolumeUse) => `pods that mount ${object}`;
  const sharing =
    (topologyKey: string) =>
    (use: VolumeUse): PodTerm => ({ selector: usersOf(use), topologyKey });
  const named =
    subject.pod || !spec.nodeName ? [] : [{ key: nodeNameKey, operator: "In", values: [spec.nodeName] } as const];
  return {
    shape: {
      priority: spec.priority ?? 0,
      requests: tidy(requests),
      ...rules,
      nodeTerms: rules.nodeTerms.map((term) => [...term, ...named]),
      volumeTerms: tying.map(({ terms }) => terms),
      affinity: [
        ...rules.affinity,
        ...together.map(sharing(nodeLabels.hostname)),
        ...zonal.map(sharing(nodeLabels.zone)),
      ],
      antiAffinity: [...rules.antiAffinity, ...apart.map(sharing(wholeCluster))],
    },
    pod,
    shares: [...apart, ...together, ...zonal].map(usersOf),
    claims: tying.map(({ object }) => object),
    bindable:
      (spec.schedulerName ?? "default-scheduler") === "default-scheduler" &&
      uses.every(({ bound }) => bound) &&
      !spec.volumes?.some(isUnchecked),
    blocked: blockOf(subject, uses) ?? limitRangeBreach(spec, limitRanges),
  };
}

function blockOf({ object, spec }: Subject, uses: readonly VolumeUse[]): Cause | undefined {
  const [gate] = spec.schedulingGates ?? [];
  if (gate) return { rule: "SchedulingGate", object, message: `${object} waits for its scheduling gate ${gate.name}` };
  if (spec.resourceClaims?.length) {
    return { rule: "NotModelled", object, message: `${object} has resourceClaims, which the planner does not model` };
  }
  const faulty = uses.find(({ fault }) => fault);
  return faulty?.fault ? { rule: "Volume", object: faulty.object, message: faulty.fault } : undefined;
}

/** Merges equal shapes and puts them in an order of their own, so that neither names nor the input's order matter. */
export function finishShapes(drafts: readonly ShapeDraft[], { selectors }: RuleContext) {
  const found = new Map<string, { shape: PodShape; drafts: ShapeDraft[] }>();
  for (const draft of new Set(drafts)) {
    const shape = { ...draft.shape, matches: [...selectors.matching(draft.pod), ...draft.shares] };
    remembered(found, JSON.stringify(shape), () => ({ shape, drafts: [] })).drafts.push(draft);
  }
  const ordered = sortedBy(found, ([key]) => key).map(([, entry]) => entry);
  const indexes = new Map(ordered.flatMap(({ drafts }, index) => drafts.map((draft) => [draft, index] as const)));
  return { shapes: ordered.map(({ shape }) => shape), indexOf: (draft: ShapeDraft) => indexes.get(draft) ?? -1 };
}

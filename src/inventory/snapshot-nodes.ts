import type { InstanceType, Resources } from "../catalog/instance-type.ts";
import { claimAnnotations, type NodeClaim, plannedPodsOf } from "../kinds/node-claim.ts";
import {
  disruptedTaint,
  doNotDisruptAnnotation,
  nodeLabels,
  reservedAnnotation,
  unregisteredTaint,
} from "../kinds/node-labels.ts";
import { surplusTaint } from "../kinds/node-move.ts";
import type { Node, Taint } from "../kube/generated/core.ts";
import type { CSINode } from "../kube/generated/storage.ts";
import { sortedBy } from "../planner/collections.ts";
import type { Cause } from "../planner/result.ts";
import { attachmentPrefix, type SnapshotNode, type SnapshotPool } from "../planner/snapshot.ts";
import { withStableKeys } from "./snapshot-labels.ts";
import type { ClusterObjects, SnapshotOptions } from "./snapshot-objects.ts";
import { amountsOf, tidy } from "./snapshot-requests.ts";

export interface NodeDraft extends Omit<SnapshotNode, "daemons"> {
  readonly plannedPods: readonly string[];
}

interface Machine {
  readonly name: string;
  readonly node?: Node | undefined;
  readonly claim?: NodeClaim | undefined;
}

const passingTaints = [
  unregisteredTaint.key,
  "node.kubernetes.io/not-ready",
  "node.kubernetes.io/unreachable",
  "node.cloudprovider.kubernetes.io/uninitialized",
];
const cordon: Taint = { key: "node.kubernetes.io/unschedulable", effect: "NoSchedule" };

/** One entry for each machine, whether it has a Node, a NodeClaim or both. */
export function nodesOf(
  objects: ClusterObjects,
  pools: readonly SnapshotPool[],
  options: SnapshotOptions,
): NodeDraft[] {
  const types = new Map(pools.map(({ name, types }) => [name, new Map(types.map((type) => [type.name, type]))]));
  const csiNodes = new Map(objects.csiNodes?.map((csiNode) => [csiNode.metadata.name, csiNode]));
  return sortedBy(machinesOf(objects), ({ name }) => name).map((machine) => {
    const labels = withStableKeys({ ...machine.claim?.metadata.labels, ...machine.node?.metadata.labels });
    const type = types.get(labels[nodeLabels.nodePool] ?? "")?.get(labels[nodeLabels.instanceType] ?? "");
    return draftOf(machine, labels, type, csiNodes.get(machine.name), options);
  });
}

function machinesOf({ nodes = [], nodeClaims = [] }: ClusterObjects): Machine[] {
  const byName = new Map(nodes.map((node) => [node.metadata.name, node]));
  const byProvider = new Map(nodes.map((node) => [node.spec?.providerID || undefined, node]));
  byProvider.delete(undefined);
  const claimed = nodeClaims.map((claim) => {
    const name = claim.status?.nodeName ?? claim.metadata.name;
    const node = byProvider.get(claim.status?.providerID) ?? byName.get(name);
    return { name: node?.metadata.name ?? name, node, claim };
  });
  for (const { name } of claimed) byName.delete(name);
  return [...claimed, ...[...byName].map(([name, node]) => ({ name, node }))];
}

function stateOf({ node, claim }: Machine): SnapshotNode["state"] {
  if (node?.metadata.deletionTimestamp || claim?.metadata.deletionTimestamp) return "deleting";
  if (node?.spec?.taints?.some(({ key }) => key === disruptedTaint.key)) return "disrupted";
  if (!node || (claim && node.metadata.labels?.[nodeLabels.initialized] !== "true")) return "starting";
  const ready = node.status?.conditions?.find(({ type }) => type === "Ready");
  return ready && ready.status !== "True" ? "notReady" : "ready";
}

function draftOf(
  machine: Machine,
  ownLabels: SnapshotNode["labels"],
  type: InstanceType | undefined,
  csiNode: CSINode | undefined,
  { priceOf }: SnapshotOptions,
): NodeDraft {
  const { name, node, claim } = machine;
  const state = stateOf(machine);
  const offering = type?.offerings.find(
    ({ zone, capacityType }) =>
      zone === ownLabels[nodeLabels.zone] && capacityType === (ownLabels[nodeLabels.capacityType] ?? "on-demand"),
  );
  const starting = state === "starting";
  const promised = { [nodeLabels.hostname]: name, [nodeLabels.registered]: "true", [nodeLabels.initialized]: "true" };
  const labels = starting ? { ...type?.labels, ...offering?.labels, ...promised, ...ownLabels } : ownLabels;

  const passing = starting ? [...passingTaints, ...(claim?.spec.startupTaints ?? []).map(({ key }) => key)] : [];
  // A cordon's taint trails it, and our own cordon on a new node does not keep out the pods that we place.
  const cordoned = node?.spec?.unschedulable && node.metadata.annotations?.[reservedAnnotation] === undefined;
  // A surplus node's taint comes of a plan, and must not decide the next one.
  const ignored = [cordon.key, surplusTaint.key, ...passing];
  const taints = [
    ...(node?.spec?.taints ?? []).filter(({ key }) => !ignored.includes(key)),
    ...(starting ? [...(claim?.spec.taints ?? []), ...(offering?.taints ?? [])] : []),
    ...(cordoned ? [cordon] : []),
  ].map(({ key, value = "", effect }) => ({ key, value, effect }));

  // A device plugin reports its resource as zero until it runs, so a starting node keeps what was promised.
  const amounts = (field: "capacity" | "allocatable"): Resources => {
    const reported = tidy(amountsOf(node?.status?.[field]));
    if (node && !starting) return reported;
    return { ...(claim?.status?.[field] ? amountsOf(claim.status[field]) : type?.[field]), ...reported };
  };
  const annotations = { ...claim?.metadata.annotations, ...node?.metadata.annotations };
  const annotated = Number.parseFloat(annotations[claimAnnotations.hourlyPrice] ?? "");
  const hourlyPrice = annotated >= 0 ? annotated : (offering?.hourlyPrice ?? priceOf?.(labels));
  const nodePool = labels[nodeLabels.nodePool];
  return {
    name,
    ...(claim && { nodeClaim: claim.metadata.name }),
    ...(nodePool !== undefined && { nodePool }),
    state,
    labels,
    taints: [...new Map(sortedBy(taints, JSON.stringify).map((taint) => [JSON.stringify(taint), taint])).values()],
    capacity: amounts("capacity"),
    allocatable: { ...amounts("allocatable"), ...attachLimitsOf(type, csiNode) },
    ...(hourlyPrice !== undefined && { hourlyPrice }),
    pins: annotations[doNotDisruptAnnotation] === "true" ? [doNotDisrupt(`Node/${name}`)] : [],
    plannedPods: (claim && plannedPodsOf(claim)) ?? [],
  };
}

export function doNotDisrupt(object: string): Cause {
  return { rule: "DoNotDisrupt", object, message: `${object} is annotated ${doNotDisruptAnnotation}` };
}

function attachLimitsOf(type: InstanceType | undefined, csiNode: CSINode | undefined): Resources {
  const limits = new Map(Object.entries(type?.attachLimits ?? {}));
  for (const { name, allocatable } of csiNode?.spec.drivers ?? []) {
    if (allocatable?.count === undefined) limits.delete(name);
    else limits.set(name, allocatable.count);
  }
  return Object.fromEntries([...limits].map(([driver, count]) => [attachmentPrefix + driver, count]));
}

import { builtInCatalog, type Catalog } from "../catalog/catalog.ts";
import { NodeClaim } from "../kinds/node-claim.ts";
import { nodeLabels } from "../kinds/node-labels.ts";
import { NodePool } from "../kinds/node-pool.ts";
import {
  LimitRange,
  Namespace,
  Node,
  PersistentVolume,
  PersistentVolumeClaim,
  type PodSpec,
} from "../kube/generated/core.ts";
import { RuntimeClass } from "../kube/generated/node.ts";
import { PodDisruptionBudget } from "../kube/generated/policy.ts";
import { PriorityClass } from "../kube/generated/scheduling.ts";
import { CSINode, CSIStorageCapacity, StorageClass } from "../kube/generated/storage.ts";
import { plan } from "../planner/plan.ts";
import type { Plan } from "../planner/result.ts";
import { generalPools } from "./general-pool.ts";
import type { Inventory } from "./inventory.ts";
import { likelyCloud, offersFor } from "./offers.ts";
import { shortfallOf, withShortfall } from "./pool-shortfall.ts";
import { warnOfSlips } from "./slips.ts";
import { type ClusterObjects, snapshotOf } from "./snapshot.ts";
import { expandWorkloads } from "./workloads.ts";

export interface ForecastOptions {
  /** The default is the built-in catalogue of each pool's node class. */
  readonly catalog?: Catalog | undefined;
  /** Whether nodes that belong to no NodePool may be replaced. The default is yes only when there is no NodePool. */
  readonly whatIf?: boolean | undefined;
  readonly now?: Date;
}

/** A plan, and what a reader must know to trust it. */
export interface Forecast {
  readonly plan: Plan;
  readonly objects: ClusterObjects;
  readonly catalogs: readonly Catalog[];
  /** What the assumed pool allows, when the input has none. */
  readonly assumedPool: string | undefined;
  readonly unmanagedNodes: number;
  readonly whatIf: boolean;
  /** Pods that request no CPU and no memory, and so look cheaper than they are. */
  readonly unsizedPods: number;
  readonly passedOver: ReadonlyMap<string, number>;
  readonly warnings: readonly string[];
}

export function forecast(inventory: Inventory, options: ForecastOptions = {}): Forecast {
  warnOfSlips(inventory);
  const workloads = expandWorkloads(inventory);
  const pools = usablePools(inventory);
  const nodes = inventory.all(Node);
  const general =
    pools.length > 0
      ? undefined
      : generalPools(options.catalog ?? builtInCatalog(likelyCloud(inventory)), workloads, nodes);
  const objects: ClusterObjects = {
    ...workloads,
    nodes,
    nodePools: general?.pools ?? pools,
    nodeClaims: inventory.all(NodeClaim),
    persistentVolumes: inventory.all(PersistentVolume),
    persistentVolumeClaims: inventory.all(PersistentVolumeClaim),
    storageClasses: inventory.all(StorageClass),
    csiNodes: inventory.all(CSINode),
    storageCapacities: inventory.all(CSIStorageCapacity),
    podDisruptionBudgets: inventory.all(PodDisruptionBudget),
    namespaces: inventory.all(Namespace),
    limitRanges: inventory.all(LimitRange),
    priorityClasses: inventory.all(PriorityClass),
    runtimeClasses: inventory.all(RuntimeClass),
  };
  if (nodes.length > 0 && workloads.pods.length + workloads.podGroups.length === 0) {
    inventory.warnings.add(
      "the input has nodes and no pods, so every node looks empty; add the pods of all namespaces",
    );
  }
  warnOfAbsentPools(inventory, nodes);
  const { catalogs, ...prices } = offersFor(inventory, objects, options.catalog);
  const managed = new Set(objects.nodePools?.map(({ metadata }) => metadata.name));
  const whatIf = options.whatIf ?? general !== undefined;
  const snapshotOptions = { ...prices, now: options.now ?? new Date() };
  const shortfall = shortfallOf(objects, snapshotOptions);
  const snapshot = snapshotOf(
    { ...objects, nodeClaims: [...inventory.all(NodeClaim), ...shortfall.claims] },
    snapshotOptions,
  );
  const result = withShortfall(plan(snapshot, { mode: "repack", replaceUnmanaged: whatIf }), shortfall);
  return {
    plan: result,
    objects,
    catalogs,
    assumedPool: general?.description,
    unmanagedNodes: nodes.filter(({ metadata }) => !managed.has(metadata.labels?.[nodeLabels.nodePool] ?? "")).length,
    whatIf,
    unsizedPods: unsizedPods(objects),
    passedOver: inventory.passedOver,
    warnings: [...inventory.warnings.list(), ...result.warnings],
  };
}

/** A dump of nodes and pods is easily taken without the pools, whose rules the plan then misses. */
function warnOfAbsentPools(inventory: Inventory, nodes: readonly Node[]): void {
  const given = new Set(inventory.all(NodePool).map(({ metadata }) => metadata.name));
  for (const name of new Set(nodes.flatMap(({ metadata }) => metadata.labels?.[nodeLabels.nodePool] ?? []))) {
    if (given.has(name) || inventory.leftOut.has(`NodePool/${name}`)) continue;
    inventory.warnings.add(
      "missing pools",
      () =>
        `NodePool/${name} is not in the input, so its nodes count as outside any pool; add \`kubectl get nodepools -o yaml\``,
    );
  }
}

function unsizedPods({ pods = [], podGroups = [], limitRanges = [] }: ClusterObjects): number {
  const withDefaults = new Set(limitRanges.map(({ metadata }) => metadata.namespace));
  const unsized = (namespace: string | undefined, spec: PodSpec | undefined) =>
    !withDefaults.has(namespace) &&
    [spec ?? {}, ...(spec?.containers ?? [])].every(({ resources }: Pick<PodSpec, "resources">) => {
      const { cpu, memory } = { ...resources?.limits, ...resources?.requests };
      return cpu === undefined && memory === undefined;
    });
  return podGroups.reduce(
    (count, { namespace, template, names }) => count + (unsized(namespace, template.spec) ? names.length : 0),
    pods.filter(({ metadata, spec }) => unsized(metadata.namespace, spec)).length,
  );
}

/** Without the pools of a running cluster whose class we cannot serve, such as a Windows one. */
function usablePools(inventory: Inventory): NodePool[] {
  let refusal = [...inventory.leftOut].find(([name]) => name.startsWith("NodePool/"))?.[1];
  const pools = inventory.all(NodePool).filter((pool) => {
    const { kind, name } = pool.spec.template.spec.nodeClassRef;
    const reason = inventory.leftOut.get(`${kind}/${name}`);
    if (reason) inventory.warnings.add(`NodePool/${pool.metadata.name} is left out of the plan with its ${kind}`);
    refusal ??= reason;
    return !reason;
  });
  // Assuming a general pool in place of the cluster's own would answer another question.
  if (pools.length === 0 && refusal) throw new Error(refusal);
  return pools;
}

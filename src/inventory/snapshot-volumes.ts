import { localDriver, volumeBytesFor } from "../kinds/local-storage.ts";
import { nodeLabels } from "../kinds/node-labels.ts";
import type { PersistentVolume, PersistentVolumeClaim, PersistentVolumeClaimSpec } from "../kube/generated/core.ts";
import type { StorageClass } from "../kube/generated/storage.ts";
import { toUnits } from "../kube/quantity.ts";
import { matchesSelector } from "../kube/selector.ts";
import { namesNode } from "../kube/volume.ts";
import { sortedBy } from "../planner/collections.ts";
import type { Requirement } from "../planner/requirements.ts";
import type { Cause } from "../planner/result.ts";
import { type NodeTerms, nodeNameKey } from "../planner/snapshot.ts";
import { type NodeKeys, withStableKeys } from "./snapshot-labels.ts";
import type { ClusterObjects } from "./snapshot-objects.ts";

/** What one claim asks of the node of a pod that mounts it. */
export interface VolumeUse {
  readonly object: string;
  readonly terms: NodeTerms;
  /** The CSI drivers whose attach limit it counts against. */
  readonly drivers: readonly string[];
  /** Whether its data is, or will be, on one node. */
  readonly local: boolean;
  readonly bound: boolean;
  /** For a volume of Amarre's driver: what it takes of a node's disk, and whether it has its node already. */
  readonly disk?: { readonly bytes: number; readonly placed: boolean };
  readonly onePodOnly: boolean;
  /** Whether it can be mounted on several nodes at once. */
  readonly manyNodes: boolean;
  /** Set when its claim or its volume is not in the input, so that where it can be used is not known. */
  readonly unknown?: true;
  /** Why no pod can start with it. */
  readonly fault?: string;
}

/** A volume whose data is on one node, and outlives its pod. */
interface LocalData {
  readonly claim: string;
  readonly terms: NodeTerms;
  readonly pin: Cause;
  /** Whether it outlives its claim too. */
  readonly retained: boolean;
}

const noProvisioner = "kubernetes.io/no-provisioner";
const migratedDrivers = new Map([
  ["kubernetes.io/aws-ebs", "ebs.csi.aws.com"],
  ["kubernetes.io/azure-disk", "disk.csi.azure.com"],
]);
const anywhere: NodeTerms = [[]];

export function claimObject(namespace: string, name: string): string {
  return `PersistentVolumeClaim/${namespace}/${name}`;
}

function driverOf({ spec }: PersistentVolume): string | undefined {
  if (spec?.awsElasticBlockStore) return "ebs.csi.aws.com";
  return spec?.azureDisk ? "disk.csi.azure.com" : spec?.csi?.driver;
}

/** The claims, volumes and storage classes of a cluster. */
export class Volumes {
  readonly #keys: NodeKeys;
  readonly #cloudDrivers: readonly string[];
  readonly #claims: Map<string, PersistentVolumeClaim>;
  readonly #volumes: Map<string, PersistentVolume>;
  readonly #classes: Map<string, StorageClass>;
  readonly #defaultClass: string | undefined;

  /** A claim whose class is not in the input is taken to be a disk of `cloudDrivers`. */
  constructor(objects: ClusterObjects, keys: NodeKeys, cloudDrivers: readonly string[]) {
    const { persistentVolumeClaims = [], persistentVolumes = [], storageClasses = [] } = objects;
    this.#keys = keys;
    this.#cloudDrivers = cloudDrivers;
    this.#claims = new Map(
      persistentVolumeClaims.map((it) => [claimObject(it.metadata.namespace ?? "default", it.metadata.name), it]),
    );
    this.#volumes = new Map(sortedBy(persistentVolumes, (it) => it.metadata.name).map((it) => [it.metadata.name, it]));
    this.#classes = new Map(storageClasses.map((it) => [it.metadata.name, it]));
    const defaults = storageClasses.filter(
      ({ metadata }) => metadata.annotations?.["storageclass.kubernetes.io/is-default-class"] === "true",
    );
    const newest = sortedBy(defaults, ({ metadata }) => `${metadata.creationTimestamp} ${metadata.name}`).at(-1);
    this.#defaultClass = newest?.metadata.name;
  }

  has(object: string): boolean {
    return this.#claims.has(object);
  }

  /** In a running cluster a missing claim stops the pod. In files it may just be kept elsewhere. */
  ofClaim(object: string, podExists: boolean): VolumeUse {
    const claim = this.#claims.get(object);
    if (!claim) {
      const unknown = { ...this.ofTemplate(object, { storageClassName: "" }), drivers: [], unknown: true } as const;
      return podExists ? { ...unknown, fault: `${object} does not exist` } : unknown;
    }
    const use = this.#ofExisting(object, claim);
    return claim.metadata.deletionTimestamp ? { ...use, fault: `${object} is being deleted` } : use;
  }

  ofTemplate(object: string, spec: PersistentVolumeClaimSpec): VolumeUse {
    const storageClass = this.#classOf(spec);
    const manyNodes = spec.accessModes?.some((mode) => mode.endsWith("Many")) ?? false;
    const use = {
      object,
      bound: false,
      manyNodes,
      onePodOnly: spec.accessModes?.includes("ReadWriteOncePod") ?? false,
    };
    if (!storageClass) return { ...use, terms: anywhere, drivers: this.#cloudDrivers, local: false };
    const { provisioner, allowedTopologies = [], metadata } = storageClass;
    if (provisioner === noProvisioner) {
      const free = [...this.#volumes.values()].filter((volume) => suits(volume, spec, metadata.name));
      const fault = `${object} needs a free PersistentVolume of StorageClass/${metadata.name}, which provisions none`;
      const terms = free.flatMap((volume) => this.#termsOf(volume));
      const local = free.some((volume) => this.#isLocal(volume));
      return { ...use, terms, drivers: [], local, ...(free.length === 0 && { fault }) };
    }
    const terms = allowedTopologies.map(({ matchLabelExpressions = [] }) =>
      matchLabelExpressions.map((expression) => this.#keys.requirement({ ...expression, operator: "In" })),
    );
    const drivers = [migratedDrivers.get(provisioner) ?? provisioner];
    const local = provisioner === localDriver;
    const disk = { bytes: volumeBytesFor(spec.resources?.requests?.storage), placed: false };
    return { ...use, terms: terms.length > 0 ? terms : anywhere, drivers, local, ...(local && { disk }) };
  }

  *localVolumes(): Generator<LocalData> {
    const claimOf = new Map([...this.#claims].map(([object, { spec }]) => [spec?.volumeName, object]));
    for (const [name, volume] of this.#volumes) {
      const ref = volume.spec?.claimRef;
      // Our driver makes a volume only for a claim, so one without a claim is retained data.
      const former = driverOf(volume) === localDriver ? "a deleted claim" : undefined;
      const claim = ref?.name ? claimObject(ref.namespace ?? "default", ref.name) : (claimOf.get(name) ?? former);
      if (claim === undefined || !this.#isLocal(volume) || isScratch(this.#claims.get(claim))) continue;
      const object = `PersistentVolume/${name}`;
      const message = `${object} keeps the data of ${claim} on this node, and nothing offers to move it`;
      const retained = volume.spec?.persistentVolumeReclaimPolicy === "Retain";
      yield { claim, terms: this.#termsOf(volume), pin: { rule: "LocalVolume", object, message }, retained };
    }
    for (const [object, claim] of sortedBy(this.#claims, ([object]) => object)) {
      const { terms, local, bound } = this.#ofExisting(object, claim);
      if (!local || bound || !selectedNode(claim) || isScratch(claim)) continue;
      const message = `the volume of ${object} is being made on this node`;
      const retained = this.#classOf(claim.spec ?? {})?.reclaimPolicy === "Retain";
      yield { claim: object, terms, pin: { rule: "LocalVolume", object, message }, retained };
    }
  }

  #ofExisting(object: string, claim: PersistentVolumeClaim): VolumeUse {
    const { spec = {}, metadata } = claim;
    const use = this.ofTemplate(object, spec);
    const placed = use.disk && { disk: { ...use.disk, placed: true } };
    const volume = this.#volumes.get(spec.volumeName ?? "");
    if (volume) {
      const [driver, { onePodOnly, manyNodes }] = [driverOf(volume), use];
      const [terms, local] = [this.#termsOf(volume), this.#isLocal(volume)];
      const bound = claim.status?.phase !== "Pending";
      return { object, terms, drivers: driver ? [driver] : [], local, bound, onePodOnly, manyNodes, ...placed };
    }
    if (spec.volumeName || claim.status?.phase === "Bound") {
      const { fault: _, ...assumed } = use;
      return { ...assumed, ...placed, terms: anywhere, unknown: true };
    }
    const node = selectedNode(claim);
    if (node) return { ...use, ...placed, terms: [[{ key: nodeNameKey, operator: "In", values: [node] }]] };
    if (!metadata.uid || this.#classOf(spec)?.volumeBindingMode === "WaitForFirstConsumer") {
      return use;
    }
    return { ...use, fault: `${object} is not bound yet, and its StorageClass does not wait for a pod` };
  }

  #classOf({ storageClassName }: PersistentVolumeClaimSpec): StorageClass | undefined {
    return this.#classes.get(storageClassName ?? this.#defaultClass ?? "");
  }

  #termsOf({ spec, metadata }: PersistentVolume): NodeTerms {
    const zones = withStableKeys(metadata.labels ?? {})[nodeLabels.zone]?.split("__");
    const labelled: Requirement[] = zones ? [{ key: nodeLabels.zone, operator: "In", values: zones }] : [];
    return this.#keys.terms(spec?.nodeAffinity?.required).map((term) => [...term, ...labelled]);
  }

  #isLocal(volume: PersistentVolume): boolean {
    if (!volume.spec?.nodeAffinity?.required) return false;
    if (volume.spec.local || driverOf(volume) === localDriver) return true;
    return this.#termsOf(volume).every((term) => term.some(namesNode));
  }
}

function selectedNode({ metadata }: PersistentVolumeClaim): string | undefined {
  return metadata.annotations?.["volume.kubernetes.io/selected-node"];
}

/** The claim of a generic ephemeral volume goes with its pod. */
function isScratch(claim: PersistentVolumeClaim | undefined): boolean {
  return claim?.metadata.ownerReferences?.some(({ kind, controller }) => kind === "Pod" && controller) ?? false;
}

function suits({ spec, metadata }: PersistentVolume, claim: PersistentVolumeClaimSpec, className: string): boolean {
  return (
    spec?.storageClassName === className &&
    !spec.claimRef &&
    (spec.volumeMode ?? "Filesystem") === (claim.volumeMode ?? "Filesystem") &&
    toUnits(spec.capacity?.storage ?? 0) >= toUnits(claim.resources?.requests?.storage ?? 0) &&
    (claim.accessModes ?? []).every((mode) => spec.accessModes?.includes(mode)) &&
    matchesSelector(claim.selector ?? {}, metadata.labels)
  );
}

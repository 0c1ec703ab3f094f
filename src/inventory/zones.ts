import { type Catalog, regionOf, zonesOf } from "../catalog/catalog.ts";
import { nodeLabels } from "../kinds/node-labels.ts";
import type { NodePool } from "../kinds/node-pool.ts";
import type { NodeSelector, PodSpec } from "../kube/generated/core.ts";
import type { Labels } from "../kube/selector.ts";
import type { ClusterObjects } from "./snapshot.ts";

type Requirements = readonly {
  readonly key: string;
  readonly operator?: string;
  readonly values?: readonly string[];
}[];

const zoneKey =
  /^(topology\.(kubernetes\.io|ebs\.csi\.aws\.com|disk\.csi\.azure\.com)|failure-domain\.beta\.kubernetes\.io)\/zone$/;
const regionKey = /^(topology|failure-domain\.beta)\.kubernetes\.io\/region$/;

const valuesIn = (requirements: Requirements = [], key = zoneKey): string[] =>
  requirements.flatMap(({ operator = "In", values = [], ...rule }) =>
    operator === "In" && key.test(rule.key) ? values : [],
  );
const valuesOn = (labels: Labels = {}, key = zoneKey): string[] =>
  Object.keys(labels).flatMap((name) => (key.test(name) ? (labels[name] ?? []) : []));
const selected = (selector?: NodeSelector): string[] =>
  selector?.nodeSelectorTerms.flatMap(({ matchExpressions }) => valuesIn(matchExpressions)) ?? [];
const distinct = (values: readonly string[]): string[] => [...new Set(values)].sort();

/** The zones that a pool limits itself to, if it does. */
export function poolZones({ spec: { template } }: NodePool): string[] {
  return distinct([...valuesIn(template.spec.requirements), ...valuesOn(template.metadata?.labels)]);
}

function podZones(spec: PodSpec | undefined): string[] {
  const required = spec?.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution;
  return [...valuesOn(spec?.nodeSelector), ...selected(required)];
}

/** Where the cluster is: the catalogue's region and zones, unless the input names others. */
export function locate(objects: ClusterObjects, catalog: Catalog): { region: string | undefined; zones: string[] } {
  const {
    nodes = [],
    nodePools = [],
    persistentVolumes = [],
    storageClasses = [],
    pods = [],
    podGroups = [],
  } = objects;
  // An Azure node outside any zone is labelled with the number of its fault domain.
  const ofNodes = distinct(nodes.flatMap(({ metadata }) => valuesOn(metadata.labels))).filter(
    (zone) => !/^\d*$/.test(zone),
  );
  const ofSetup = distinct([
    ...nodePools.flatMap(poolZones),
    ...persistentVolumes.flatMap(({ spec }) => selected(spec?.nodeAffinity?.required)),
    ...storageClasses.flatMap(({ allowedTopologies = [] }) =>
      allowedTopologies.flatMap((term) => valuesIn(term.matchLabelExpressions)),
    ),
  ]);
  // A pod may ask for a zone that does not exist, and must then be told so.
  const ofPods = distinct(
    [...pods, ...podGroups.map(({ template }) => template)].flatMap(({ spec }) => podZones(spec)),
  ).filter((zone) => /\d[a-f]$|[a-z]\d?-[1-3]$/.test(zone));
  const regions = [
    ...distinct(nodes.flatMap(({ metadata }) => metadata.labels?.[nodeLabels.region] ?? [])),
    ...[...ofNodes, ...ofSetup].flatMap((zone) => regionOf(zone) ?? []),
    ...nodePools.flatMap(({ spec }) => valuesIn(spec.template.spec.requirements, regionKey)),
    ...ofPods.flatMap((zone) => regionOf(zone) ?? []),
  ];
  const region = regions[0] ?? catalog.region;
  const inRegion = (zones: readonly string[]) => zones.filter((zone) => regionOf(zone) === region);

  let usual = region && region !== catalog.region ? zonesOf(catalog.cloud, region) : catalog.zones;
  if (ofNodes.some((zone) => !catalog.zones.includes(zone))) usual = ofNodes;
  else if (regions.length === 0 && ofSetup.length > 0) usual = ofSetup;
  return { region, zones: distinct([...usual, ...inRegion(ofSetup), ...inRegion(ofPods)]) };
}

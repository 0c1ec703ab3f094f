import type { PodAffinityTerm, PodSpec, TopologySpreadConstraint } from "../kube/generated/core.ts";
import type { LabelSelector } from "../kube/generated/meta.ts";
import { sortedBy } from "../planner/collections.ts";
import { labelOf, type Requirement } from "../planner/requirements.ts";
import type { HostPort, PodShape, PodTerm, Preference, Spread } from "../planner/snapshot.ts";
import type { NodeKeys } from "./snapshot-labels.ts";
import {
  allOf,
  type Labelled,
  noPods,
  type PodSelector,
  requirementsOf,
  type SelectorIndex,
} from "./snapshot-selectors.ts";

export interface RuleContext {
  readonly keys: NodeKeys;
  readonly selectors: SelectorIndex;
  readonly findNamespaces: (selector: LabelSelector) => string[];
}

export type Rules = Omit<PodShape, "priority" | "requests" | "volumeTerms" | "matches">;

/** The placement rules that a pod's spec states. */
export function rulesOf(spec: PodSpec, pod: Labelled, context: RuleContext): Rules {
  const { keys, selectors } = context;
  const { nodeAffinity, podAffinity, podAntiAffinity } = spec.affinity ?? {};
  const termOf = (term: PodAffinityTerm, selector = selectorOf(term, pod, context)): PodTerm => ({
    selector: selectors.add(selector),
    topologyKey: keys.stable(term.topologyKey),
  });
  const spreadsOf = (whenUnsatisfiable: string) =>
    (spec.topologySpreadConstraints ?? [])
      .filter((constraint) => constraint.whenUnsatisfiable === whenUnsatisfiable)
      .map((constraint) => spreadOf(constraint, pod, context));

  const selected = sortedBy(requirementsOf({ matchLabels: spec.nodeSelector ?? {} }), ({ key }) => key);
  const nodeSelector = selected.map((requirement) => keys.requirement(requirement));
  // The scheduler counts a pod towards required affinity only when it matches all of the terms.
  const attracting = podAffinity?.requiredDuringSchedulingIgnoredDuringExecution ?? [];
  const attractive = allOf(attracting.map((term) => selectorOf(term, pod, context)));

  const weighted: [number, Preference][] = [];
  for (const spread of spreadsOf("ScheduleAnyway")) weighted.push([0, { kind: "spread", spread }]);
  for (const { weight, podAffinityTerm } of podAffinity?.preferredDuringSchedulingIgnoredDuringExecution ?? []) {
    weighted.push([weight, { kind: "affinity", term: termOf(podAffinityTerm) }]);
  }
  for (const { weight, podAffinityTerm } of podAntiAffinity?.preferredDuringSchedulingIgnoredDuringExecution ?? []) {
    weighted.push([weight, { kind: "antiAffinity", term: termOf(podAffinityTerm) }]);
  }
  for (const { weight, preference } of nodeAffinity?.preferredDuringSchedulingIgnoredDuringExecution ?? []) {
    weighted.push([weight, { kind: "node", requirements: keys.term(preference) }]);
  }

  return {
    nodeTerms: keys
      .terms(nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution)
      .map((term) => [...nodeSelector, ...term]),
    tolerations: (spec.tolerations ?? []).map(({ key = "", operator = "Equal", value = "", effect = "" }) => ({
      key,
      operator,
      value,
      effect,
    })),
    hostPorts: hostPortsOf(spec),
    affinity: attracting.map((term) => termOf(term, attractive)),
    antiAffinity: (podAntiAffinity?.requiredDuringSchedulingIgnoredDuringExecution ?? []).map((term) => termOf(term)),
    spread: spreadsOf("DoNotSchedule"),
    preferences: weighted.sort(([a], [b]) => a - b).map(([, preference]) => preference),
  };
}

function ownLabels(pod: Labelled, operator: "In" | "NotIn", keys: readonly string[] = []): Requirement[] {
  return keys.flatMap((key) => {
    const value = labelOf(pod.labels, key);
    return value === undefined ? [] : [{ key, operator, values: [value] }];
  });
}

function selectorOf(term: PodAffinityTerm, pod: Labelled, { findNamespaces }: RuleContext): PodSelector {
  const { labelSelector, namespaceSelector, namespaces = [] } = term;
  if (!labelSelector) return noPods;
  const requirements = [
    ...requirementsOf(labelSelector),
    ...ownLabels(pod, "In", term.matchLabelKeys),
    ...ownLabels(pod, "NotIn", term.mismatchLabelKeys),
  ];
  if (!namespaceSelector) return { requirements, namespaces: namespaces.length > 0 ? namespaces : [pod.namespace] };
  if (requirementsOf(namespaceSelector).length === 0) return { requirements };
  return { requirements, namespaces: [...namespaces, ...findNamespaces(namespaceSelector)] };
}

function spreadOf(constraint: TopologySpreadConstraint, pod: Labelled, { keys, selectors }: RuleContext): Spread {
  const { labelSelector, matchLabelKeys } = constraint;
  const requirements = labelSelector ? [...requirementsOf(labelSelector), ...ownLabels(pod, "In", matchLabelKeys)] : [];
  // Unlike affinity, a spread with an empty selector counts no pod.
  const selector =
    requirements.length > 0 ? { requirements, namespaces: [pod.namespace], skipsTerminating: true } : noPods;
  return {
    selector: selectors.add(selector),
    topologyKey: keys.stable(constraint.topologyKey),
    maxSkew: constraint.maxSkew,
    minDomains: constraint.minDomains ?? 1,
    honorsAffinity: constraint.nodeAffinityPolicy !== "Ignore",
    honorsTaints: constraint.nodeTaintsPolicy === "Honor",
  };
}

function hostPortsOf({ containers, initContainers = [], hostNetwork }: PodSpec): HostPort[] {
  return [...containers, ...initContainers.filter(({ restartPolicy }) => restartPolicy === "Always")]
    .flatMap(({ ports = [] }) => ports)
    .map(({ protocol = "TCP", hostPort, containerPort, hostIP }) => ({
      protocol,
      port: hostPort || (hostNetwork ? containerPort : 0),
      address: hostIP || "0.0.0.0",
    }))
    .filter(({ port }) => port > 0);
}

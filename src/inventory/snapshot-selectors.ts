import type { Namespace } from "../kube/generated/core.ts";
import type { LabelSelector } from "../kube/generated/meta.ts";
import { type Labels, matchesSelector } from "../kube/selector.ts";
import { distinct, remembered } from "../planner/collections.ts";
import { describeRequirement, meets, operatorOf, type Requirement } from "../planner/requirements.ts";

export interface PodSelector {
  /** Absent for every namespace. */
  readonly namespaces?: readonly string[] | undefined;
  readonly requirements: readonly Requirement[];
  /** Topology spread does not count pods that are terminating. */
  readonly skipsTerminating?: boolean;
}

export interface Labelled {
  readonly namespace: string;
  readonly labels: Labels;
  readonly terminating: boolean;
}

export const noPods: PodSelector = { namespaces: [], requirements: [] };

export function requirementsOf({ matchLabels = {}, matchExpressions = [] }: LabelSelector): Requirement[] {
  return [
    ...Object.entries(matchLabels).map(([key, value]): Requirement => ({ key, operator: "In", values: [value] })),
    ...matchExpressions.map(({ key, operator, values = [] }) => ({ key, operator: operatorOf(operator, key), values })),
  ];
}

/** The pods that every one of the selectors matches. */
export function allOf(selectors: readonly PodSelector[]): PodSelector {
  const lists = selectors.flatMap(({ namespaces }) => (namespaces ? [namespaces] : []));
  return {
    namespaces: lists[0]?.filter((name) => lists.every((list) => list.includes(name))),
    requirements: selectors.flatMap(({ requirements }) => requirements),
  };
}

/** Finds the namespaces that a selector matches. One that has no object has only the label that all of them get. */
export function namespaceFinder(known: readonly Namespace[], used: Iterable<string>): (s: LabelSelector) => string[] {
  const labels = new Map(known.map(({ metadata }) => [metadata.name, metadata.labels]));
  const names = distinct([...labels.keys(), ...used]);
  const found = new Map<string, string[]>();
  return (selector) =>
    remembered(found, JSON.stringify(selector), () =>
      names.filter((name) => matchesSelector(selector, { ...labels.get(name), "kubernetes.io/metadata.name": name })),
    );
}

/** Finds the selectors that match a pod without trying each, since there can be thousands of both. */
export class SelectorIndex {
  readonly #selectors = new Map<string, PodSelector>();
  readonly #byLabel = new Map<string, string[]>();
  readonly #others: string[] = [];

  /** Returns the selector in words, which are the same for equal selectors. */
  add(selector: PodSelector): string {
    const conditions = distinct(selector.requirements.map(describeRequirement)).sort().join(", ");
    const namespaces = selector.namespaces ? distinct(selector.namespaces).sort().join(", ") : "any namespace";
    const pods = selector.skipsTerminating ? "live pods" : "pods";
    const text = `${pods}${conditions && ` with ${conditions}`} in ${namespaces || "no namespace"}`;
    if (this.#selectors.has(text)) return text;
    this.#selectors.set(text, selector);
    const listed = selector.requirements.find(({ operator }) => operator === "In");
    if (!listed) this.#others.push(text);
    for (const value of distinct(listed?.values ?? [])) {
      remembered(this.#byLabel, `${listed?.key}=${value}`, () => []).push(text);
    }
    return text;
  }

  matching({ namespace, labels, terminating }: Labelled): string[] {
    if (this.#selectors.size === 0) return [];
    const listed = Object.entries(labels).flatMap(([key, value]) => this.#byLabel.get(`${key}=${value}`) ?? []);
    return [...listed, ...this.#others]
      .filter((text) => {
        const { namespaces, requirements, skipsTerminating } = this.#selectors.get(text) ?? noPods;
        if (terminating && skipsTerminating) return false;
        return (namespaces?.includes(namespace) ?? true) && meets(requirements, labels);
      })
      .sort();
  }
}

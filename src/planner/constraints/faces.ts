import { nodeLabels } from "../../kinds/node-labels.ts";
import type { Taint, Toleration } from "../../kube/generated/core.ts";
import type { Labels } from "../../kube/selector.ts";
import { distinct, remembered } from "../collections.ts";
import { meets } from "../requirements.ts";
import type { HostPort, NodeTerms, PodShape } from "../snapshot.ts";

/** What pods can see of a node: its taints, and those of its labels that some rule reads. Many nodes share one. */
export interface Face {
  readonly id: number;
  readonly labels: Labels;
  readonly taints: readonly Taint[];
}

export function termsOf({ nodeTerms, volumeTerms, preferences }: PodShape): NodeTerms {
  const preferred = preferences.flatMap((preference) => (preference.kind === "node" ? [preference.requirements] : []));
  return [...nodeTerms, ...volumeTerms.flat(), ...preferred];
}

export function topologyKeysOf({ affinity, antiAffinity, spread, preferences }: PodShape): string[] {
  const preferred = preferences.flatMap((it) => ("term" in it ? [it.term] : "spread" in it ? [it.spread] : []));
  const keys = [...affinity, ...antiAffinity, ...spread, ...preferred].map(({ topologyKey }) => topologyKey);
  return keys.filter((key) => key !== nodeLabels.hostname);
}

export class Faces {
  readonly keys: readonly string[];
  readonly #faces = new Map<string, Face>();

  constructor(keys: Iterable<string>) {
    this.keys = distinct(keys).sort();
  }

  get all(): Face[] {
    return [...this.#faces.values()];
  }

  of(labelAt: (key: string) => string | undefined, taints: readonly Taint[]): Face {
    const values = this.keys.map(labelAt);
    return remembered(this.#faces, JSON.stringify([values, taints]), () => {
      const labels = this.keys.flatMap((key, index) => (values[index] === undefined ? [] : [[key, values[index]]]));
      return { id: this.#faces.size, labels: Object.fromEntries(labels), taints };
    });
  }
}

function tolerates({ key, operator, value = "", effect }: Toleration, taint: Taint): boolean {
  if ((effect && effect !== taint.effect) || (key && key !== taint.key)) return false;
  return operator === "Exists" || value === (taint.value ?? "");
}

export function portsClash(a: HostPort, b: HostPort): boolean {
  const overlap = a.address === b.address || a.address === "0.0.0.0" || b.address === "0.0.0.0";
  return overlap && a.port === b.port && a.protocol === b.protocol;
}

export interface FilterRules {
  /** A node must pass each. */
  readonly terms: readonly NodeTerms[];
  readonly tolerations: readonly Toleration[];
  /** Whether PreferNoSchedule counts as NoSchedule. */
  readonly wary: boolean;
}

/** The rules that depend on a node alone, whatever it holds. */
export class NodeFilter {
  readonly id: number;
  readonly rules: FilterRules;
  readonly #verdicts: (boolean | undefined)[] = [];

  constructor(id: number, rules: FilterRules) {
    this.id = id;
    this.rules = rules;
  }

  accepts(face: Face): boolean {
    let verdict = this.#verdicts[face.id];
    if (verdict === undefined) {
      verdict = this.failedTerms(face) < 0 && !this.untolerated(face);
      this.#verdicts[face.id] = verdict;
    }
    return verdict;
  }

  /** An index into the rules' terms, or -1. */
  failedTerms({ labels }: Face): number {
    return this.rules.terms.findIndex((terms) => !terms.some((term) => meets(term, labels)));
  }

  untolerated({ taints }: Face): Taint | undefined {
    const { tolerations, wary } = this.rules;
    return taints.find(
      (taint) => (wary || taint.effect !== "PreferNoSchedule") && !tolerations.some((it) => tolerates(it, taint)),
    );
  }
}

/** Equal rules get one filter, so that each face is judged once for them all. */
export class NodeFilters {
  readonly #filters = new Map<string, NodeFilter>();

  of(rules: FilterRules): NodeFilter {
    return remembered(this.#filters, JSON.stringify(rules), () => new NodeFilter(this.#filters.size, rules));
  }
}

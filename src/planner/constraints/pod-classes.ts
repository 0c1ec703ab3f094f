import { nodeLabels } from "../../kinds/node-labels.ts";
import { at, distinct, remembered } from "../collections.ts";
import type { Requirement } from "../requirements.ts";
import type { PodShape, PodTerm, Preference, Spread } from "../snapshot.ts";
import type { Dimensions, Vector } from "../vector.ts";
import { type NodeFilter, NodeFilters } from "./faces.ts";
import { type PodRule, type Tally, Topology } from "./topology.ts";

/** A shape made ready to check, with some of its preferences taken as rules. */
export interface PodClass {
  readonly id: number;
  readonly shapeIndex: number;
  readonly shape: PodShape;
  readonly size: Vector;
  readonly filter: NodeFilter;
  readonly rules: readonly PodRule[];
  /** The tallies that each pod of the class adds to. */
  readonly counted: readonly Tally[];
  readonly preferences: readonly Preference[];
}

const avoidTaints: Preference = { kind: "taints" };

export class PodClasses {
  readonly topology = new Topology();
  readonly #shapes: readonly PodShape[];
  readonly #dimensions: Dimensions;
  readonly #wary: boolean;
  readonly #filters = new NodeFilters();
  readonly #classes = new Map<string, PodClass>();

  /** Only shapes that are `placed` have rules of their own. `wary` says that some taint is PreferNoSchedule. */
  constructor(shapes: readonly PodShape[], placed: readonly number[], dimensions: Dimensions, wary: boolean) {
    this.#shapes = shapes;
    this.#dimensions = dimensions;
    this.#wary = wary;
    for (const shape of shapes) this.#ownTallies(shape);
    for (const index of placed) this.#ownRules(at(shapes, index), at(shapes, index).preferences);
  }

  /** With every preference in force. */
  preferring(shapeIndex: number): PodClass {
    const { preferences } = at(this.#shapes, shapeIndex);
    return this.keeping(shapeIndex, this.#wary ? [...preferences, avoidTaints] : preferences);
  }

  /** With only what the scheduler requires. */
  required(shapeIndex: number): PodClass {
    return this.keeping(shapeIndex, []);
  }

  keeping(shapeIndex: number, preferences: readonly Preference[]): PodClass {
    const shape = at(this.#shapes, shapeIndex);
    const key = `${shapeIndex} ${preferences.map((preference) => shape.preferences.indexOf(preference))}`;
    return remembered(this.#classes, key, () => {
      const repelled = this.topology.about(shape.matches, "repelling");
      const rules = repelled.map((tally): PodRule => ({ kind: "antiAffinity", tally }));
      return this.#make(shapeIndex, preferences, [...this.#ownRules(shape, preferences), ...rules]);
    });
  }

  /** For a pod that is counted and never placed. */
  resident(shapeIndex: number): PodClass {
    return remembered(this.#classes, `${shapeIndex}`, () => this.#make(shapeIndex, [], []));
  }

  #make(shapeIndex: number, preferences: readonly Preference[], rules: readonly PodRule[]): PodClass {
    const shape = at(this.#shapes, shapeIndex);
    const preferred = preferences.flatMap((it) => (it.kind === "node" ? [[it.requirements]] : []));
    return {
      id: this.#classes.size,
      shapeIndex,
      shape,
      size: this.#dimensions.need(shape.requests),
      filter: this.#filters.of({
        terms: [shape.nodeTerms, ...shape.volumeTerms, ...preferred],
        tolerations: shape.tolerations,
        wary: preferences.includes(avoidTaints),
      }),
      rules,
      counted: distinct([...this.topology.about(shape.matches, "matching"), ...this.#ownTallies(shape)]),
      preferences,
    };
  }

  #ownTallies({ affinity, antiAffinity }: PodShape): Tally[] {
    return [
      ...antiAffinity.map(({ selector, topologyKey }) => this.topology.tally("repelling", selector, topologyKey)),
      ...affinity.map(({ selector, topologyKey }) => this.topology.tally("following", selector, topologyKey)),
    ];
  }

  #ownRules(shape: PodShape, preferences: readonly Preference[]): PodRule[] {
    const matching = ({ selector, topologyKey }: PodTerm) => this.topology.tally("matching", selector, topologyKey);
    const apart = (term: PodTerm): PodRule => ({ kind: "antiAffinity", tally: matching(term) });
    const near = (terms: readonly PodTerm[]): PodRule => ({
      kind: "affinity",
      tallies: terms.map(matching),
      self: terms.every(({ selector }) => shape.matches.includes(selector)),
    });
    const rules = [
      ...shape.antiAffinity.map(apart),
      ...shape.spread.map((spread) => this.#spreadRule(shape, spread, shape.spread)),
      ...(shape.affinity.length > 0 ? [near(shape.affinity)] : []),
    ];
    for (const preference of preferences) {
      if (preference.kind === "antiAffinity") rules.push(apart(preference.term));
      if (preference.kind === "affinity") rules.push(near([preference.term]));
      if (preference.kind === "spread") rules.push(this.#spreadRule(shape, preference.spread, []));
    }
    return rules;
  }

  /** The scheduler leaves out a node that lacks the key of any of a pod's required spreads. */
  #spreadRule(shape: PodShape, spread: Spread, siblings: readonly Spread[]): PodRule {
    const { selector, topologyKey, maxSkew, minDomains, honorsAffinity, honorsTaints } = spread;
    const otherKeys = siblings
      .filter((it) => it.topologyKey !== topologyKey && it.topologyKey !== nodeLabels.hostname)
      .map((it): Requirement => ({ key: it.topologyKey, operator: "Exists" }));
    const members = this.#filters.of({
      terms: [honorsAffinity ? shape.nodeTerms : [[]], [otherKeys]],
      tolerations: honorsTaints ? shape.tolerations : [{ operator: "Exists" }],
      wary: false,
    });
    const tally = this.topology.tally("matching", selector, topologyKey, members);
    return { kind: "spread", tally, self: shape.matches.includes(selector), maxSkew, minDomains };
  }
}

import { nodeLabels } from "../../kinds/node-labels.ts";
import { remembered } from "../collections.ts";
import { labelOf } from "../requirements.ts";
import { wholeCluster } from "../snapshot.ts";
import type { Face, NodeFilter } from "./faces.ts";

/** A label's value, or the id of a host. */
export type Domain = string | number;

/** A host or, without an id, any new node with this face. */
export interface Position {
  readonly id?: number;
  readonly face: Face;
}

function bump(counts: Map<Domain, number>, domain: Domain, change: number): void {
  const count = (counts.get(domain) ?? 0) + change;
  if (count === 0) counts.delete(domain);
  else counts.set(domain, count);
}

/** A division of nodes into domains by one key. A spread's scope leaves out the nodes that its policies exclude. */
export class Scope {
  readonly id: number;
  readonly key: string;
  readonly perHost: boolean;
  /** How many nodes each domain has. Kept for spreads only. */
  readonly nodes = new Map<Domain, number>();
  /** Where a pool could launch. These count as domains too, so that no later launch can break a spread. */
  readonly offered = new Set<Domain>();
  /** Once sealed, only domains with nodes count, and no launch may add one. */
  sealed = false;
  version = 0;
  readonly #members: NodeFilter | undefined;
  readonly #values: (string | null | undefined)[] = [];

  constructor(id: number, key: string, members?: NodeFilter) {
    this.id = id;
    this.key = key;
    this.perHost = key === nodeLabels.hostname;
    this.#members = members;
  }

  domainOf({ id, face }: Position): Domain | undefined {
    if (!this.perHost) return this.labelOn(face);
    return this.labelOn(face) === undefined ? undefined : id;
  }

  /** The same for every face in a scope by host. */
  labelOn(face: Face): string | undefined {
    let value = this.#values[face.id];
    if (value === undefined) {
      const own = this.perHost || this.key === wholeCluster ? "" : labelOf(face.labels, this.key);
      value = (this.#members?.accepts(face) ?? true) ? (own ?? null) : null;
      this.#values[face.id] = value;
    }
    return value ?? undefined;
  }

  countNode(position: Position, change: number): void {
    const domain = this.domainOf(position);
    if (domain === undefined) return;
    bump(this.nodes, domain, change);
    this.version++;
  }

  seal(sealed: boolean): void {
    this.sealed = sealed;
    this.version++;
  }

  admitsNode(face: Face): boolean {
    const value = this.sealed ? this.labelOn(face) : undefined;
    return value === undefined || (!this.perHost && this.nodes.has(value));
  }
}

/** `matching` counts the pods that a selector matches; the others, the pods whose required rule has that selector. */
export type TallyKind = "matching" | "repelling" | "following";

export class Tally {
  readonly id: number;
  readonly kind: TallyKind;
  readonly selector: string;
  readonly scope: Scope;
  /** Whether only spreads read it. A spread does not mind what is placed after it. */
  readonly forSpread: boolean;
  total = 0;
  readonly #counts = new Map<Domain, number>();
  #floor = { version: -1, least: 0, domains: 0 };

  constructor(id: number, kind: TallyKind, selector: string, scope: Scope, forSpread: boolean) {
    this.id = id;
    this.kind = kind;
    this.selector = selector;
    this.scope = scope;
    this.forSpread = forSpread;
  }

  at(position: Position): number {
    const domain = this.scope.domainOf(position);
    return domain === undefined ? 0 : (this.#counts.get(domain) ?? 0);
  }

  count(position: Position, change: number): void {
    const domain = this.scope.domainOf(position);
    if (domain === undefined) return;
    bump(this.#counts, domain, change);
    this.total += change;
    this.#floor.version = -1;
  }

  /** The count that a spread measures its skew from. */
  floor(minDomains: number): number {
    const { perHost, sealed, offered, nodes, version } = this.scope;
    if (perHost && !sealed && offered.size > 0) return 0;
    if (this.#floor.version !== version) {
      let [least, domains] = [Infinity, nodes.size];
      for (const domain of nodes.keys()) least = Math.min(least, this.#counts.get(domain) ?? 0);
      for (const domain of sealed ? [] : offered) {
        if (nodes.has(domain)) continue;
        least = Math.min(least, this.#counts.get(domain) ?? 0);
        domains++;
      }
      this.#floor = { version, least, domains };
    }
    return this.#floor.domains < minDomains ? 0 : this.#floor.least;
  }

  skew(minDomains: number): number {
    return Math.max(0, ...this.#counts.values()) - this.floor(minDomains);
  }
}

export type PodRule =
  | { readonly kind: "antiAffinity"; readonly tally: Tally }
  /** `self` says that the pod matches the selector itself. */
  | { readonly kind: "affinity"; readonly tallies: readonly Tally[]; readonly self: boolean }
  | {
      readonly kind: "spread";
      readonly tally: Tally;
      readonly self: boolean;
      readonly maxSkew: number;
      readonly minDomains: number;
    };

export function talliesOf(rule: PodRule): readonly Tally[] {
  return rule.kind === "affinity" ? rule.tallies : [rule.tally];
}

/** Whether the scheduler would let a pod with this rule go there now. */
export function holds(rule: PodRule, position: Position): boolean {
  if (rule.kind === "antiAffinity") return rule.tally.at(position) === 0;
  if (rule.kind === "spread") {
    const { tally, self, maxSkew, minDomains } = rule;
    if (tally.scope.labelOn(position.face) === undefined) return false;
    return tally.at(position) + Number(self) - tally.floor(minDomains) <= maxSkew;
  }
  if (rule.tallies.some(({ scope }) => scope.labelOn(position.face) === undefined)) return false;
  // The first of a group of pods that attract one another may go anywhere.
  return rule.tallies.every((it) => it.at(position) > 0) || (rule.self && rule.tallies.every((it) => it.total === 0));
}

/** Every scope and tally. All are made before the first pod is counted. */
export class Topology {
  readonly spreadScopes: Scope[] = [];
  readonly #scopes = new Map<string, Scope>();
  readonly #tallies = new Map<string, Tally>();
  readonly #bySelector = new Map<string, Tally[]>();

  /** Only a spread has `members`. */
  tally(kind: TallyKind, selector: string, key: string, members?: NodeFilter): Tally {
    const scope = remembered(this.#scopes, `${key} ${members?.id}`, () => {
      const made = new Scope(this.#scopes.size, key, members);
      if (members) this.spreadScopes.push(made);
      return made;
    });
    return remembered(this.#tallies, `${kind} ${scope.id} ${selector}`, () => {
      const made = new Tally(this.#tallies.size, kind, selector, scope, members !== undefined);
      remembered(this.#bySelector, selector, () => []).push(made);
      return made;
    });
  }

  about(selectors: readonly string[], kind: TallyKind): Tally[] {
    return selectors.flatMap((selector) => this.#bySelector.get(selector) ?? []).filter((it) => it.kind === kind);
  }
}

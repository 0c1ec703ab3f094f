import { localStorage } from "../../kinds/local-storage.ts";
import { fromMilli } from "../../kube/quantity.ts";
import { at, distinct, groupedBy, leastBy, sumOf } from "../collections.ts";
import type { Face } from "../constraints/faces.ts";
import { brokenRule, clashingPort, type Host, type Pod } from "../constraints/ledger.ts";
import type { PodClass } from "../constraints/pod-classes.ts";
import { type PodRule, type Position, talliesOf } from "../constraints/topology.ts";
import { offeredLabel, type Pool, type Profile } from "../offers/profiles.ts";
import { allows, describeRequirement, labelOf } from "../requirements.ts";
import type { Cause, Rule } from "../result.ts";
import { attachmentPrefix, type HostPort, type NodeTerms, type Preference, wholeCluster } from "../snapshot.ts";
import { addTo, fits, shortage, type Vector } from "../vector.ts";
import type { World } from "../world.ts";

/** Why one node, real or offered, will not do. */
interface Refusal {
  readonly rule: Rule;
  /** Completes "it is refused because". */
  readonly words: string;
  readonly object?: string | undefined;
}

/** In the order checked. Of a pool's many refusals, the one that got furthest is the one worth telling. */
const stages: readonly Rule[] = [
  "NodeAffinity",
  "Volume",
  "Taint",
  "HostPort",
  "Resources",
  "AttachLimit",
  "MinValues",
  "PodAffinity",
  "PodAntiAffinity",
  "TopologySpread",
  "PoolLimit",
];

/** Why each pool has no new node for the pod. Pools that have one are left out. */
export function poolCauses(world: World, pod: Pod, withPodRules: boolean): Cause[] {
  return world.pools.flatMap((pool) => {
    const object = `NodePool/${pool.spec.name}`;
    const refusal = emptyPool(pool) ?? poolRefusal(world, pod, pool, withPodRules);
    return refusal
      ? [{ rule: refusal.rule, object: refusal.object ?? object, message: `${object}: ${refusal.words}` }]
      : [];
  });
}

/** Why the nodes that exist refuse the pod, with nodes that refuse alike told together. */
export function nodeCauses(world: World, pod: Pod, hosts: readonly Host[], nameOf: (host: Host) => string): Cause[] {
  const podClass = world.classes.required(pod.wish.shapeIndex);
  // Words are slow to make, so only one host of each kind of refusal is asked for them.
  const kindOf = (host: Host) => {
    if (!host.receives) return host.node?.state;
    if (!podClass.filter.accepts(host.face)) return host.face;
    return (
      clashingPort(podClass, host.residents, host.pods) ??
      (shortage(podClass.size, host.free) + 1 || brokenRule(podClass, host))
    );
  };
  const refused = [...groupedBy(hosts, kindOf).values()].flatMap((alike) => {
    const refusal = hostRefusal(world, pod, podClass, at(alike, 0));
    return refusal ? [{ name: nameOf(at(alike, 0)), count: alike.length, refusal }] : [];
  });
  return [...groupedBy(refused, ({ refusal }) => refusal.words).values()].map((alike) => {
    const { name, refusal } = at(alike, 0);
    const others = sumOf(alike, ({ count }) => count) - 1;
    const nodes = others > 0 ? `Node/${name} and ${others} more` : `Node/${name}`;
    return { rule: refusal.rule, object: refusal.object ?? `Node/${name}`, message: `${nodes}: ${refusal.words}` };
  });
}

function emptyPool({ spec, profiles, unmet, customKeys }: Pool): Refusal | undefined {
  if (spec.fixed) return { rule: "PoolLimit", words: `it is fixed at ${spec.minNodes} nodes; raise its replicas` };
  if (unmet) return { rule: "MinValues", words: `its types have fewer than ${unmet.minValues} values of ${unmet.key}` };
  if (profiles.length > 0) return undefined;
  let ways = spec.types.flatMap((type) => type.offerings.map((offering) => ({ type, offering })));
  if (ways.length === 0) return { rule: "NoOffering", words: "its node class has no instance type on offer" };
  const last = spec.requirements.find((it) => {
    if (customKeys.includes(it.key)) return false;
    ways = ways.filter((way) => allows(it, offeredLabel(way, it.key) ?? labelOf(spec.labels, it.key)));
    return ways.length === 0;
  });
  const which = last
    ? `its requirement ${describeRequirement(last)} together with those before it`
    : "its labels and requirements";
  return { rule: "NoOffering", words: `no instance type on offer meets ${which}` };
}

function poolRefusal(world: World, pod: Pod, pool: Pool, withPodRules: boolean): Refusal | undefined {
  const podClass = world.classes.required(pod.wish.shapeIndex);
  const unmet = world.shop.unmetVariety(podClass, pool);
  const refusals = pool.profiles.map((profile): Refusal | undefined => {
    const early = faceRefusal(pod, podClass, profile.face) ?? portRefusal(clashingPort(podClass, profile.daemons));
    if (early) return early;
    const holding = profile.offers.filter(({ room }) => shortage(podClass.size, room) < 0);
    const need = addTo(podClass.size.slice(), profile.overhead);
    if (!profile.stock.some(({ allocatable }) => fits(need, allocatable))) return sizeRefusal(world, podClass, profile);
    const variety = unmet ?? (holding.length === 0 ? pool.varieties[0] : undefined);
    if (variety)
      return {
        rule: "MinValues",
        words: `the types that suit the pod have fewer than ${variety.minValues} values of ${variety.key}`,
      };
    const offer = holding.find((it) => world.ledger.mayLaunch(it));
    const mark = world.ledger.mark();
    const host = world.ledger.launch(offer ?? at(holding, 0));
    const broken = withPodRules ? ruleRefusal(brokenRule(podClass, host), host) : undefined;
    world.ledger.rollBack(mark);
    if (broken) return broken;
    if (!offer) return limitRefusal(pool, at(holding, 0).stock.usage);
    if (world.ledger.admitsNode(profile.face)) return undefined;
    return { rule: "TopologySpread", words: "a node there would add a domain that other pods cannot spread to" };
  });
  const found = refusals.filter((refusal) => refusal !== undefined);
  return found.length < refusals.length ? undefined : leastBy(found, ({ rule }) => -stages.indexOf(rule));
}

function hostRefusal({ dimensions }: World, pod: Pod, podClass: PodClass, host: Host): Refusal | undefined {
  if (!host.receives)
    return { rule: host.node?.state === "notReady" ? "NotReady" : "Disrupted", words: "it takes no new pods" };
  const short = dimensions.names[shortage(podClass.size, host.free)];
  return (
    faceRefusal(pod, podClass, host.face) ??
    portRefusal(clashingPort(podClass, host.residents, host.pods)) ??
    (short
      ? { rule: ruleOfResource(short), words: `too little room is left for ${amountOf(podClass, short)}` }
      : undefined) ??
    ruleRefusal(brokenRule(podClass, host), host)
  );
}

function faceRefusal({ set }: Pod, { filter }: PodClass, face: Face): Refusal | undefined {
  const failed = filter.failedTerms(face);
  const terms = describeTerms(filter.rules.terms[failed] ?? []);
  const claim = set.claims[failed - 1];
  if (failed === 0) return { rule: "NodeAffinity", words: `the pod asks for a node with ${terms}` };
  if (claim) return { rule: "Volume", object: claim, words: `${claim} can be used only on a node with ${terms}` };
  const taint = filter.untolerated(face);
  if (!taint) return undefined;
  return {
    rule: "Taint",
    words: `the pod does not tolerate ${taint.key}${taint.value ? `=${taint.value}` : ""}:${taint.effect}`,
  };
}

function describeTerms(terms: NodeTerms): string {
  return (
    terms.map((term) => term.map(describeRequirement).join(" and ")).join(", or ") ||
    "an empty term, which matches none"
  );
}

function portRefusal(port: HostPort | undefined): Refusal | undefined {
  return port && { rule: "HostPort", words: `host port ${port.port}/${port.protocol} is taken` };
}

function ruleOfResource(name: string): Rule {
  return name.startsWith(attachmentPrefix) ? "AttachLimit" : "Resources";
}

function amountOf({ shape }: PodClass, name: string): string {
  return quantityOf(name, shape.requests[name] ?? 0);
}

function quantityOf(name: string, amount: number): string {
  if (name === "cpu") return `${amount < 1000 ? fromMilli(amount) : amount / 1000} cpu`;
  if (name !== localStorage && !/^(memory|ephemeral-storage|hugepages-)/.test(name)) return `${amount} ${name}`;
  const MiB = Math.round(amount / 2 ** 20);
  return `${MiB < 1024 ? `${MiB}Mi` : `${Number((MiB / 1024).toFixed(2))}Gi`} ${name}`;
}

function sizeRefusal({ dimensions, snapshot }: World, podClass: PodClass, { pool, daemons }: Profile): Refusal {
  const suiting = pool.profiles.filter(({ face }) => podClass.filter.accepts(face));
  if (suiting.every(({ offers }) => offers.length === 0)) {
    const own = snapshot.daemons.filter(({ shape }) => daemons.some(({ shapeIndex }) => shapeIndex === shape));
    return {
      rule: "Resources",
      words: `no type has room for ${own.map(({ name }) => `DaemonSet/${name}`).join(" and ")}`,
    };
  }
  const mostOf = ({ stock, overhead }: Profile, index: number) =>
    stock.reduce((top, { allocatable }) => Math.max(top, (allocatable[index] ?? 0) - (overhead[index] ?? 0)), 0);
  const most = podClass.size.map((_, index) => suiting.reduce((top, it) => Math.max(top, mostOf(it, index)), 0));
  const index = shortage(podClass.size, most);
  const name = dimensions.names[index];
  if (name === undefined) {
    const all = Object.keys(podClass.shape.requests).filter((it) => it !== "pods");
    return {
      rule: "Resources",
      words: `no one type has room for ${all.map((it) => amountOf(podClass, it)).join(" and ")}`,
    };
  }
  const largest = most[index] ? `room for more than ${quantityOf(name, most[index])}` : "any";
  return {
    rule: ruleOfResource(name),
    words: `the pod needs ${amountOf(podClass, name)}, and no type has ${largest}`,
  };
}

function limitRefusal({ spec, limitNames, headroom }: Pool, usage: Vector): Refusal {
  const name = limitNames[shortage(usage, headroom)] ?? "";
  return {
    rule: "PoolLimit",
    words: `another node would pass its limit of ${quantityOf(name, spec.limits[name] ?? 0)}`,
  };
}

function ruleRefusal(rule: PodRule | undefined, position: Position): Refusal | undefined {
  if (!rule) return undefined;
  const tallies = talliesOf(rule);
  const { selector, kind, scope } = at(tallies, 0);
  const keys = distinct(tallies.map((tally) => tally.scope.key)).join(" and ");
  if (rule.kind === "affinity") {
    const absent = tallies.every(({ total }) => total === 0) && !rule.self ? ", and there are none" : "";
    return { rule: "PodAffinity", words: `the pod must share ${keys} with ${selector}${absent}` };
  }
  if (rule.kind === "spread") {
    const words =
      scope.labelOn(position.face) === undefined
        ? "it lacks a label that the pod spreads over"
        : `the skew of ${selector} over ${keys} would pass ${rule.maxSkew}`;
    return {
      rule: "TopologySpread",
      words: rule.minDomains > 1 ? `${words} (minDomains is ${rule.minDomains})` : words,
    };
  }
  if (scope.key === wholeCluster)
    return { rule: "Volume", words: `of the ${selector}, only one may run (ReadWriteOncePod)` };
  const words =
    kind === "repelling"
      ? `another pod's anti-affinity keeps ${selector} out of its ${keys}`
      : `the pod must not share ${keys} with ${selector}`;
  return { rule: "PodAntiAffinity", words };
}

export function describePreference(preference: Preference): string {
  switch (preference.kind) {
    case "node":
      return `a node with ${describeTerms([preference.requirements])}`;
    case "affinity":
      return `sharing ${preference.term.topologyKey} with ${preference.term.selector}`;
    case "antiAffinity":
      return `not sharing ${preference.term.topologyKey} with ${preference.term.selector}`;
    case "spread":
      return `spreading ${preference.spread.selector} over ${preference.spread.topologyKey}`;
    case "taints":
      return "avoiding PreferNoSchedule taints";
  }
}

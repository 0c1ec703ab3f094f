import type { Node, Pod, PodAffinityTerm, TopologySpreadConstraint } from "../kube/generated/core.ts";
import { toMilli, toUnits } from "../kube/quantity.ts";
import { matchesSelector } from "../kube/selector.ts";
import { type Cluster, diskDriver, randomTypes } from "./random-cluster.fixture.ts";

// A slow and literal reading of the scheduler's filters for the rules of `randomCluster`. It shares no code with the planner.

type Expression = { readonly key: string; readonly operator: string; readonly values?: readonly string[] };

const labelsOf = (object: Node | Pod) => object.metadata.labels ?? {};

function expressionHolds({ key, operator, values = [] }: Expression, node: Node): boolean {
  if (operator === "Gt") return Number(labelsOf(node)[key]) > Number(values[0]);
  if (operator === "Lt") return Number(labelsOf(node)[key]) < Number(values[0]);
  return matchesSelector({ matchExpressions: [{ key, operator, values }] }, labelsOf(node));
}

function selects({ spec }: Pod, node: Node): boolean {
  const terms = spec?.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms;
  return (
    matchesSelector({ matchLabels: spec?.nodeSelector }, labelsOf(node)) &&
    (terms?.some((term) => term.matchExpressions?.every((it) => expressionHolds(it, node))) ?? true)
  );
}

function tolerates({ spec }: Pod, node: Node): boolean {
  const cordon = node.spec?.unschedulable ? [{ key: "cordon", value: "", effect: "NoSchedule" }] : [];
  return [...(node.spec?.taints ?? []), ...cordon].every(
    ({ key, value, effect }) =>
      effect === "PreferNoSchedule" ||
      spec?.tolerations?.some(
        (it) =>
          (it.key ?? key) === key &&
          (it.effect ?? effect) === effect &&
          (it.operator === "Exists" || it.value === value),
      ),
  );
}

export class Checker {
  readonly cluster: Cluster;
  nodes: Node[] = [];
  placed: { pod: Pod; node: Node }[] = [];

  constructor(cluster: Cluster, nodes: readonly Node[]) {
    this.cluster = cluster;
    for (const node of nodes) this.add(node);
    for (const pod of cluster.pods) if (pod.spec?.nodeName) this.place(pod, pod.spec.nodeName);
  }

  add(node: Node): void {
    this.nodes.push(node);
    for (const { metadata, spec } of this.cluster.daemonSets) {
      const pod: Pod = {
        apiVersion: "v1",
        kind: "Pod",
        metadata: { ...metadata, ...spec?.template.metadata },
        spec: spec?.template.spec,
      };
      if (selects(pod, node)) this.placed.push({ pod, node });
    }
  }

  remove(name: string): void {
    this.nodes = this.nodes.filter(({ metadata }) => metadata.name !== name);
    this.placed = this.placed.filter(({ node }) => node.metadata.name !== name);
  }

  place(pod: Pod, nodeName: string): void {
    this.placed.push({ pod, node: this.#node(nodeName) });
  }

  /** The filter that refuses the pod there, if any. */
  objection(pod: Pod, nodeName: string): string | undefined {
    const node = this.#node(nodeName);
    const here = this.placed.filter((it) => it.node === node).map((it) => it.pod);
    const filters = {
      gate: () => !pod.spec?.schedulingGates,
      selector: () => selects(pod, node),
      taint: () => tolerates(pod, node),
      resources: () => this.#fits(pod, here, node),
      port: () =>
        !portsOf(pod).some((a) =>
          here
            .flatMap(portsOf)
            .some((b) => a.hostPort === b.hostPort && (!a.hostIP || !b.hostIP || a.hostIP === b.hostIP)),
        ),
      volume: () => this.#reaches(pod, here, node),
      affinity: () => this.#isNear(pod, node),
      antiAffinity: () =>
        this.placed.every(
          (other) => !this.#repels(pod, other.pod, node, other.node) && !this.#repels(other.pod, pod, node, other.node),
        ),
      spread: () => hardSpreads(pod).every((constraint) => this.#spreads(pod, constraint, node)),
    };
    return Object.entries(filters).find(([, passes]) => !passes())?.[0];
  }

  #node(name: string): Node {
    const node = this.nodes.find(({ metadata }) => metadata.name === name);
    if (!node) throw new Error(`there is no node ${name} at this point`);
    return node;
  }

  #request({ spec, metadata }: Pod, name: string): number {
    if (name === "pods") return 1;
    const read = name === "cpu" ? toMilli : toUnits;
    const range = this.cluster.limitRanges.find((it) => it.metadata.namespace === metadata.namespace);
    const fallback = range?.spec?.limits[0]?.defaultRequest?.[name] ?? 0;
    let [running, peak] = [0, 0];
    for (const container of [...(spec?.initContainers ?? []), ...(spec?.containers ?? [])]) {
      const amount = read(container.resources?.requests?.[name] ?? container.resources?.limits?.[name] ?? fallback);
      peak = Math.max(peak, running + amount);
      if (container.restartPolicy === "Always" || spec?.containers.includes(container)) running += amount;
    }
    const overhead = spec?.runtimeClassName ? this.cluster.runtimeClasses[0]?.overhead?.podFixed?.[name] : 0;
    return (read(spec?.resources?.requests?.[name] ?? 0) || peak) + read(overhead ?? 0);
  }

  #fits(pod: Pod, here: readonly Pod[], node: Node): boolean {
    return ["cpu", "memory", "pods", "example.com/gpu"].every((name) => {
      const total = [pod, ...here].reduce((sum, it) => sum + this.#request(it, name), 0);
      return total <= (name === "cpu" ? toMilli : toUnits)(node.status?.allocatable?.[name] ?? 0);
    });
  }

  #volumeOf({ spec }: Pod) {
    const name = spec?.volumes?.[0]?.persistentVolumeClaim?.claimName;
    const bound = this.cluster.persistentVolumes.find((it) => it.spec?.claimRef?.name === name)?.spec;
    const allowed = this.cluster.storageClasses[0]?.allowedTopologies?.[0]?.matchLabelExpressions?.[0];
    const where = bound?.nodeAffinity?.required?.nodeSelectorTerms[0]?.matchExpressions?.[0] ?? allowed;
    return name && where
      ? { where: { ...where, operator: "In" }, attached: (bound?.csi?.driver ?? diskDriver) === diskDriver }
      : undefined;
  }

  #reaches(pod: Pod, here: readonly Pod[], node: Node): boolean {
    const volume = this.#volumeOf(pod);
    const limit =
      randomTypes.find(({ name }) => name === labelsOf(node)["node.kubernetes.io/instance-type"])?.attachLimits[
        diskDriver
      ] ?? 0;
    if (!volume) return true;
    return (
      expressionHolds(volume.where, node) &&
      (!volume.attached || here.filter((it) => this.#volumeOf(it)?.attached).length < limit)
    );
  }

  #matches(term: PodAffinityTerm, owner: Pod, other: Pod): boolean {
    const { namespace = "" } = other.metadata;
    const labels = this.cluster.namespaces.find(({ metadata }) => metadata.name === namespace)?.metadata.labels;
    const listed = term.namespaces ?? (term.namespaceSelector ? [] : [owner.metadata.namespace]);
    const same = (key: string) => labelsOf(owner)[key] === labelsOf(other)[key];
    return (
      (listed.includes(namespace) || matchesSelector(term.namespaceSelector, labels)) &&
      matchesSelector(term.labelSelector, labelsOf(other)) &&
      (term.matchLabelKeys ?? []).every(same) &&
      !term.mismatchLabelKeys?.some(same)
    );
  }

  #repels(owner: Pod, other: Pod, a: Node, b: Node): boolean {
    const terms = owner.spec?.affinity?.podAntiAffinity?.requiredDuringSchedulingIgnoredDuringExecution ?? [];
    return terms.some((term) => together(term.topologyKey, a, b) && this.#matches(term, owner, other));
  }

  #isNear(pod: Pod, node: Node): boolean {
    const terms = pod.spec?.affinity?.podAffinity?.requiredDuringSchedulingIgnoredDuringExecution ?? [];
    const matchesAll = (other: Pod) => terms.every((term) => this.#matches(term, pod, other));
    const targets = this.placed.filter((it) => matchesAll(it.pod));
    if (targets.length === 0 && matchesAll(pod)) return true;
    return terms.every(({ topologyKey }) => targets.some((it) => together(topologyKey, node, it.node)));
  }

  #spreads(pod: Pod, constraint: TopologySpreadConstraint, node: Node): boolean {
    const { topologyKey, labelSelector, matchLabelKeys, minDomains = 1 } = constraint;
    const counts = new Map<string | undefined, number>();
    const isCounted = (other: Pod) => this.#matches({ topologyKey, labelSelector, matchLabelKeys }, pod, other);
    for (const other of this.nodes) {
      if (hardSpreads(pod).some((it) => labelsOf(other)[it.topologyKey] === undefined)) continue;
      if (constraint.nodeAffinityPolicy !== "Ignore" && !selects(pod, other)) continue;
      if (constraint.nodeTaintsPolicy === "Honor" && !tolerates(pod, other)) continue;
      const domain = labelsOf(other)[topologyKey];
      counts.set(
        domain,
        (counts.get(domain) ?? 0) + this.placed.filter((it) => it.node === other && isCounted(it.pod)).length,
      );
    }
    const least = counts.size < minDomains ? 0 : Math.min(...counts.values());
    const own = labelsOf(node)[topologyKey];
    return own !== undefined && (counts.get(own) ?? 0) + Number(isCounted(pod)) - least <= constraint.maxSkew;
  }
}

function together(key: string, a: Node, b: Node): boolean {
  return labelsOf(a)[key] !== undefined && labelsOf(a)[key] === labelsOf(b)[key];
}

function hardSpreads({ spec }: Pod): TopologySpreadConstraint[] {
  return (spec?.topologySpreadConstraints ?? []).filter(
    ({ whenUnsatisfiable }) => whenUnsatisfiable === "DoNotSchedule",
  );
}

function portsOf({ spec }: Pod) {
  return (spec?.containers ?? []).flatMap(({ ports = [] }) => ports);
}

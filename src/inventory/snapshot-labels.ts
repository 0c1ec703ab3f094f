import { nodeLabels } from "../kinds/node-labels.ts";
import type { NodeSelector, NodeSelectorTerm } from "../kube/generated/core.ts";
import type { Labels } from "../kube/selector.ts";
import { labelOf, operatorOf, type Requirement } from "../planner/requirements.ts";
import { type NodeTerms, nodeNameKey } from "../planner/snapshot.ts";

const stableKeys: Labels = {
  "beta.kubernetes.io/arch": nodeLabels.arch,
  "beta.kubernetes.io/os": nodeLabels.os,
  "beta.kubernetes.io/instance-type": nodeLabels.instanceType,
  "failure-domain.beta.kubernetes.io/zone": nodeLabels.zone,
  "failure-domain.beta.kubernetes.io/region": nodeLabels.region,
  "topology.ebs.csi.aws.com/zone": nodeLabels.zone,
  "topology.disk.csi.azure.com/zone": nodeLabels.zone,
};

export function withStableKeys(labels: Labels): Labels {
  const added = Object.entries(stableKeys).flatMap(([alias, stable]) => {
    const value = labelOf(labels, alias);
    return value ? [[stable, value]] : [];
  });
  return { ...Object.fromEntries(added), ...labels };
}

/** Reads conditions on node labels, with older keys replaced by the stable ones. */
export class NodeKeys {
  readonly aliasesSeen: Record<string, string> = {};

  stable(key: string): string {
    const stable = labelOf(stableKeys, key);
    if (stable === undefined) return key;
    this.aliasesSeen[key] = stable;
    return stable;
  }

  requirement(written: { key: string; operator: string; values?: readonly string[] | undefined }): Requirement {
    const { key, operator, values } = written;
    return { key: this.stable(key), operator: operatorOf(operator, key), ...(values && { values }) };
  }

  term({ matchExpressions = [], matchFields = [] }: NodeSelectorTerm): Requirement[] {
    const fields = matchFields.map((field) => ({ ...field, key: nodeNameKey }));
    return [...matchExpressions, ...fields].map((expression) => this.requirement(expression));
  }

  /** As in Kubernetes, an empty term matches no node. */
  terms(selector: NodeSelector | undefined): NodeTerms {
    if (!selector) return [[]];
    return selector.nodeSelectorTerms.map((term) => this.term(term)).filter((term) => term.length > 0);
  }
}

import type { Labels } from "../../kube/selector.ts";
import { distinct, groupedBy } from "../collections.ts";
import { allows, meets, type Requirement } from "../requirements.ts";
import type { NodeTerms } from "../snapshot.ts";

const mostCombinations = 256;

/** Keys that a cloud or Kubernetes sets, so that a pool's requirement can only choose among types by them. */
export function isWellKnown(key: string): boolean {
  return /^(karpenter\.(sh|k8s\.aws|azure\.com)|((node|topology)\.)?kubernetes\.io|topology\.k8s\.aws)\//.test(key);
}

/** The values worth trying for one key: what the pool lists, what pods name, and one that meets any comparison. */
function valuesFor(own: readonly Requirement[], asked: readonly Requirement[], spreadOver: boolean) {
  const named = [...own, ...asked].flatMap(({ operator, values = [] }) => {
    if (operator === "In") return values;
    return /^[GL]t/.test(operator) ? [0, 1, -1].map((step) => String(Number(values[0]) + step)) : [];
  });
  const allowed = distinct([undefined, ...named, "true"]).filter((value) => own.every((it) => allows(it, value)));
  return asked.length > 0 || spreadOver ? allowed : allowed.slice(0, 1);
}

/**
 * A pool's requirement on a key of its own, such as `team In [a, b]`, lets each node have any of those values.
 * These are the labellings that the pods can tell apart.
 */
export function customLabellings(
  own: readonly Requirement[],
  terms: NodeTerms,
  topologyKeys: readonly string[],
): Labels[] {
  const asked = groupedBy(terms.flat(), ({ key }) => key);
  const choices = [...groupedBy(own, ({ key }) => key)].map(([key, requirements]) => ({
    key,
    values: valuesFor(requirements, asked.get(key) ?? [], topologyKeys.includes(key)),
  }));
  const labelled = (key: string, value: string | undefined): Labels => (value === undefined ? {} : { [key]: value });
  if (choices.reduce((product, { values }) => product * values.length, 1) <= mostCombinations) {
    return choices.reduce<Labels[]>(
      (all, { key, values }) =>
        all.flatMap((labels) => values.map((value) => ({ ...labels, ...labelled(key, value) }))),
      [{}],
    );
  }
  // Too many to cross, so there is one for each term of a pod and one for each domain of a topology.
  const domains = choices
    .filter(({ key }) => topologyKeys.includes(key))
    .flatMap(({ key, values }) =>
      values.map((value): Requirement[] => [{ key, operator: "In", values: [value ?? ""] }]),
    );
  const labellings = [[], ...terms, ...domains].map((term): Labels => {
    const parts = choices.map(({ key, values }) => {
      const wanted = term.filter((requirement) => requirement.key === key);
      return labelled(key, values.find((value) => meets(wanted, labelled(key, value))) ?? values[0]);
    });
    return Object.assign({}, ...parts);
  });
  return [...new Map(labellings.map((labels) => [JSON.stringify(labels), labels])).values()];
}

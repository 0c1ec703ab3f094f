import type { Catalog } from "../catalog/catalog.ts";
import { nodeLabels } from "../kinds/node-labels.ts";
import type { NodePool } from "../kinds/node-pool.ts";
import type { Node, PodSpec } from "../kube/generated/core.ts";
import type { Workloads } from "./workloads.ts";

type Requirement = NodePool["spec"]["template"]["spec"]["requirements"][number];

const nodeClasses = {
  aws: { group: "karpenter.k8s.aws", kind: "EC2NodeClass", name: "default" },
  azure: { group: "karpenter.azure.com", kind: "AKSNodeClass", name: "default" },
};

interface Variant {
  readonly capacityType: string;
  readonly arch: string;
}

const oneOf = (key: string, ...values: string[]): Requirement => ({ key, operator: "In", values });

/** The pool that is assumed when the input has none, its variants for pods that refuse it, and the words that state them. */
export function generalPools(
  catalog: Catalog,
  workloads: Workloads,
  nodes: readonly Node[],
): { pools: NodePool[]; description: string } {
  const { machines } = catalog;
  // Images that run on an arm64 cluster may not exist for amd64.
  const onArm = nodes.length > 0 && nodes.every(({ metadata }) => metadata.labels?.[nodeLabels.arch] === "arm64");
  const hasArch = (name: string) => machines.some(({ arch }) => arch === name);
  const usual: Variant = {
    capacityType: machines.some(({ prices }) => prices["on-demand"] !== undefined) ? "on-demand" : "spot",
    arch: (onArm && hasArch("arm64")) || !hasArch("amd64") ? "arm64" : "amd64",
  };
  const types = generalTypes(catalog, asksForGpus(workloads));
  const poolOf = (name: string, { capacityType, arch }: Variant, weight: number): NodePool => {
    const requirements = [
      oneOf(nodeLabels.capacityType, capacityType),
      oneOf(nodeLabels.arch, arch),
      ...types.requirements,
    ];
    return {
      apiVersion: "karpenter.sh/v1",
      kind: "NodePool",
      metadata: { name },
      spec: {
        weight,
        template: { spec: { nodeClassRef: nodeClasses[catalog.cloud], requirements, expireAfter: "720h" } },
        disruption: {
          consolidationPolicy: "WhenEmptyOrUnderutilized",
          consolidateAfter: "0s",
          budgets: [{ nodes: "10%" }],
        },
      },
    };
  };

  const variants = new Map<string, Variant>();
  for (const spec of specsOf(workloads)) {
    const capacityType = insistedOn(spec, nodeLabels.capacityType, ["on-demand", "spot"]) ?? usual.capacityType;
    const arch = insistedOn(spec, nodeLabels.arch, ["amd64", "arm64"]) ?? usual.arch;
    const differences = [capacityType, arch].filter((word) => word !== usual.capacityType && word !== usual.arch);
    if (differences.length > 0) variants.set(differences.join("-"), { capacityType, arch });
  }
  const others = [...variants].sort(([a], [b]) => (a < b ? -1 : 1));
  const also = others.length > 0 ? `; also ${others.map(([name]) => name).join(", ")}, since pods ask for it` : "";
  return {
    pools: [poolOf("general", usual, 100), ...others.map(([name, variant]) => poolOf(`general-${name}`, variant, 1))],
    description: `${usual.capacityType}, ${usual.arch}, ${types.description}${also}`,
  };
}

/** Burstable types look cheapest and cannot sustain their cores, so the built-in catalogues are narrowed. */
function generalTypes({ name }: Catalog, gpus: boolean): { requirements: Requirement[]; description: string } {
  if (name === "aws") {
    const categories = ["c", "m", "r", ...(gpus ? ["g", "p"] : [])];
    return {
      requirements: [
        oneOf("karpenter.k8s.aws/instance-category", ...categories),
        { key: "karpenter.k8s.aws/instance-generation", operator: "Gt", values: ["2"] },
      ],
      description: `categories ${categories.join("/")}, generation 3 and later`,
    };
  }
  if (name !== "azure") return { requirements: [], description: "any type in the catalogue" };
  const families = ["D", "E", "F", ...(gpus ? ["N"] : [])];
  return {
    requirements: [oneOf("karpenter.azure.com/sku-family", ...families)],
    description: `families ${families.join("/")}`,
  };
}

/** The only one of `values` that the pod accepts for a node label, if it refuses the others. */
function insistedOn({ nodeSelector, affinity }: PodSpec, key: string, values: readonly string[]): string | undefined {
  if (nodeSelector?.[key] !== undefined) return values.find((value) => value === nodeSelector[key]);
  const terms = affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms ?? [];
  const accepted = values.filter((value) =>
    terms.some(({ matchExpressions = [] }) =>
      matchExpressions.every(
        (rule) =>
          rule.key !== key ||
          rule.operator === "Exists" ||
          (rule.values ?? []).includes(value) === (rule.operator === "In"),
      ),
    ),
  );
  return accepted.length === 1 ? accepted[0] : undefined;
}

function specsOf({ pods, podGroups }: Workloads): PodSpec[] {
  return [...pods, ...podGroups.map(({ template }) => template)].flatMap(({ spec }) => spec ?? []);
}

function asksForGpus(workloads: Workloads): boolean {
  return specsOf(workloads).some(({ containers, initContainers = [] }) =>
    [...containers, ...initContainers].some(({ resources }) =>
      Object.keys({ ...resources?.limits, ...resources?.requests }).some((name) => name.endsWith("/gpu")),
    ),
  );
}

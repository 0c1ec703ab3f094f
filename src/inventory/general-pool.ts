import type { Catalog } from "../catalog/catalog.ts";
import { nodeLabels } from "../kinds/node-labels.ts";
import type { NodePool } from "../kinds/node-pool.ts";
import type { Workloads } from "./workloads.ts";

type Requirement = NodePool["spec"]["template"]["spec"]["requirements"][number];

const nodeClasses = {
  aws: { group: "karpenter.k8s.aws", kind: "EC2NodeClass", name: "default" },
  azure: { group: "karpenter.azure.com", kind: "AKSNodeClass", name: "default" },
};

/** The pool that is assumed when the input has none, and the words that state it. */
export function generalPool(catalog: Catalog, workloads: Workloads): { pool: NodePool; description: string } {
  const oneOf = (key: string, ...values: string[]): Requirement => ({ key, operator: "In", values });
  const requirements: Requirement[] = [];
  const words: string[] = [];
  const narrow = (description: string, ...added: Requirement[]) => {
    words.push(description);
    requirements.push(...added);
  };
  const { machines } = catalog;
  const gpus = asksForGpus(workloads);
  if (machines.some(({ prices }) => prices["on-demand"] !== undefined)) {
    narrow("on-demand", oneOf(nodeLabels.capacityType, "on-demand"));
  }
  if (machines.some(({ arch }) => arch === "amd64")) narrow("amd64", oneOf(nodeLabels.arch, "amd64"));
  // Burstable types look cheapest and cannot sustain their cores, so the built-in catalogues are narrowed.
  if (catalog.name === "aws") {
    const categories = ["c", "m", "r", ...(gpus ? ["g", "p"] : [])];
    narrow(
      `categories ${categories.join("/")}, generation 3 and later`,
      oneOf("karpenter.k8s.aws/instance-category", ...categories),
      {
        key: "karpenter.k8s.aws/instance-generation",
        operator: "Gt",
        values: ["2"],
      },
    );
  } else if (catalog.name === "azure") {
    const families = ["D", "E", "F", ...(gpus ? ["N"] : [])];
    narrow(`families ${families.join("/")}`, oneOf("karpenter.azure.com/sku-family", ...families));
  } else narrow("any type in the catalogue");

  const pool: NodePool = {
    apiVersion: "karpenter.sh/v1",
    kind: "NodePool",
    metadata: { name: "general" },
    spec: {
      template: { spec: { nodeClassRef: nodeClasses[catalog.cloud], requirements, expireAfter: "720h" } },
      disruption: {
        consolidationPolicy: "WhenEmptyOrUnderutilized",
        consolidateAfter: "0s",
        budgets: [{ nodes: "10%" }],
      },
    },
  };
  return { pool, description: words.join(", ") };
}

function asksForGpus({ pods, podGroups }: Workloads): boolean {
  return [...pods, ...podGroups.map(({ template }) => template)].some(({ spec }) =>
    [...(spec?.containers ?? []), ...(spec?.initContainers ?? [])].some(({ resources }) =>
      Object.keys({ ...resources?.limits, ...resources?.requests }).some((name) => name.endsWith("/gpu")),
    ),
  );
}

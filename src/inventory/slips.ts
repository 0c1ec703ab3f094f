import { Cluster } from "../kinds/cluster.ts";
import { NodePool } from "../kinds/node-pool.ts";
import { DaemonSet, Deployment, ReplicaSet, StatefulSet } from "../kube/generated/apps.ts";
import { Job } from "../kube/generated/batch.ts";
import { Pod, type PodSpec, type ResourceRequirements } from "../kube/generated/core.ts";
import type { KubeObject } from "../kube/kind.ts";
import { type Quantity, toMilli, toUnits } from "../kube/quantity.ts";
import { matchesSelector } from "../kube/selector.ts";
import type { Path } from "./files/line.ts";
import type { Inventory } from "./inventory.ts";

/** Warns of what is well formed but probably not what was meant. */
export function warnOfSlips(inventory: Inventory): void {
  const warn = (object: KubeObject, path: Path, slip: string | undefined) => {
    if (slip) inventory.warnings.add("likely slips", () => `${inventory.about(object, path)}: ${slip}`);
  };
  const checkResources = (object: KubeObject, path: Path, resources: ResourceRequirements = {}) => {
    for (const side of ["requests", "limits"] as const) {
      for (const [resource, amount] of Object.entries(resources[side] ?? {})) {
        const limit = side === "requests" ? resources.limits?.[resource] : undefined;
        const over = limit !== undefined && toMilli(amount) > toMilli(limit);
        const slip =
          nameSlip(resource) ?? unitSlip(resource, amount) ?? cpuSlip(resource, amount) ?? deviceSlip(resource, amount);
        warn(
          object,
          [...path, side, resource],
          slip ?? (over ? `${amount} is over the limit of ${limit}, which the API server refuses` : undefined),
        );
      }
    }
  };
  const checkPod = (object: KubeObject, path: Path, spec: PodSpec | undefined) => {
    checkResources(object, [...path, "resources"], spec?.resources);
    for (const list of ["initContainers", "containers"] as const) {
      for (const [index, { resources }] of (spec?.[list] ?? []).entries()) {
        checkResources(object, [...path, list, index, "resources"], resources);
      }
    }
  };

  const selecting = [Deployment, StatefulSet, DaemonSet, ReplicaSet].flatMap((kind) => inventory.all(kind));
  for (const workload of [...selecting, ...inventory.all(Job)]) {
    if (workload.kind === "ReplicaSet" && workload.metadata.ownerReferences) continue;
    const { selector, template } = workload.spec ?? {};
    checkPod(workload, ["spec", "template", "spec"], template?.spec);
    if (selector && !matchesSelector(selector, template?.metadata?.labels)) {
      warn(workload, ["spec", "selector"], "does not match the template's labels, which the API server refuses");
    }
  }
  for (const pod of inventory.all(Pod)) checkPod(pod, ["spec"], pod.spec);
  for (const cluster of inventory.all(Cluster)) checkResources(cluster, ["spec", "resources"], cluster.spec.resources);
  for (const pool of inventory.all(NodePool)) {
    for (const [resource, amount] of Object.entries(pool.spec.limits ?? {})) {
      warn(pool, ["spec", "limits", resource], unitSlip(resource, amount));
    }
  }
}

function nameSlip(resource: string): string | undefined {
  if (/^(cpu|memory|storage|ephemeral-storage|hugepages-.+|.+\/.+)$/.test(resource)) return undefined;
  return "is not a resource; expected cpu, memory, ephemeral-storage, or a name such as nvidia.com/gpu";
}

function unitSlip(resource: string, amount: Quantity): string | undefined {
  if (resource !== "memory" && resource !== "ephemeral-storage") return undefined;
  const bytes = toUnits(amount);
  // Kubernetes itself prints 1.1Gi as 1181116006400m, so the suffix alone is no slip.
  if (bytes === 0 || bytes >= 100_000) return undefined;
  const digits = Number.parseFloat(String(amount));
  if (String(amount).endsWith("m")) return `${amount} is ${digits / 1000} bytes; did you mean ${digits}Mi?`;
  return `${amount} is only ${bytes} bytes; did you mean ${digits}${digits < 64 ? "Gi" : "Mi"}?`;
}

function deviceSlip(resource: string, amount: Quantity): string | undefined {
  if (!resource.includes("/") || toMilli(amount) % 1000 === 0) return undefined;
  return `${amount} is not a whole number, which the API server refuses`;
}

function cpuSlip(resource: string, amount: Quantity): string | undefined {
  const cores = toMilli(amount) / 1000;
  if (resource !== "cpu" || cores < 100 || String(amount).endsWith("m")) return undefined;
  // The largest machines do have hundreds of cores, but nobody asks for a round number of them.
  if (cores < 1000 && cores % 50 !== 0) return undefined;
  return `${amount} is ${cores} cores; did you mean ${Number.parseFloat(String(amount))}m?`;
}

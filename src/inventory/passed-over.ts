import { valueAt } from "./schemas/issues.ts";

/** `helm template` prints a chart's tests and its other hooks too, though an install or upgrade never makes some of them. */
export function isIdleHook(object: Record<string, unknown>): boolean {
  const hooks = valueAt(object, ["metadata", "annotations", "helm.sh/hook"]);
  return typeof hooks === "string" && !/install|upgrade/.test(hooks) && !valueAt(object, ["metadata", "uid"]);
}

/** Why passing over an object of another kind may leave the plan wrong. Most kinds have no bearing on it. */
export function omissionOf(object: Record<string, unknown>): string | undefined {
  if (object.kind === "Kustomization" && String(object.apiVersion).startsWith("kustomize.config.k8s.io/")) {
    return "is not applied; pipe `kubectl kustomize` to -f -";
  }
  if (object.kind === "Provisioner" && String(object.apiVersion).startsWith("karpenter.sh/")) {
    return "is not read; convert it to a NodePool";
  }
  // In a dump, the pods of such a workload are there themselves.
  if (valueAt(object, ["spec", "template", "spec", "containers"]) && !valueAt(object, ["metadata", "uid"])) {
    return "is not expanded, so its pods are missing from the plan";
  }
  return undefined;
}

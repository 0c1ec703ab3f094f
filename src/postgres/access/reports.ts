/** What the operator reads back: its last declaration, and the agents' answers to it. */
import { clusterLabels } from "../../kinds/cluster-names.ts";
import { Pod } from "../../kube/generated/core.ts";
import { only } from "../../sdk/index.ts";
import { type AccessReport, accessReportAnnotation, ordersIn, parseAccessReport, tlsIn } from "./declaration.ts";

export const clusterScope = { selector: { matchExpressions: [{ key: clusterLabels.cluster, operator: "Exists" }] } };
export const InstancePod = only(Pod, clusterScope);

/** Hundreds of objects may ask about one Secret or pod. What is damaged counts as missing, and is written again. */
export function remembered<Source extends object, T>(read: (source: Source) => T): (source?: Source) => T | undefined {
  const known = new WeakMap<Source, T>();
  return (source) => {
    try {
      if (source && !known.has(source)) known.set(source, read(source));
      return source && known.get(source);
    } catch {
      return undefined;
    }
  };
}

export const declaredTls = remembered(tlsIn);
export const declaredOrders = remembered(ordersIn);
export const accessReportOf = remembered(
  ({ metadata }: Pod): AccessReport => parseAccessReport(metadata.annotations?.[accessReportAnnotation] ?? ""),
);

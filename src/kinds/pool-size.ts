import { mostPoolNodes, type NodePool } from "./node-pool.ts";

/** On a NodePool without `replicas`: the fewest nodes that it keeps, needed or not. */
export const minNodesAnnotation = "amarre.dev/min-nodes";

/** Undefined when the annotation is not a count. */
export function minNodesOf({ metadata, spec }: NodePool): number | undefined {
  const text = metadata.annotations?.[minNodesAnnotation] ?? "0";
  return spec.replicas ?? (/^\d+$/.test(text) && Number(text) <= mostPoolNodes ? Number(text) : undefined);
}

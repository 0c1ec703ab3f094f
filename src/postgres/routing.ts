import { clusterLabels } from "../kinds/cluster-names.ts";
import type { Pod } from "../kube/generated/core.ts";
import type { MergePatch } from "../kube/kind.ts";
import { type Authority, roleOf } from "./protocol/authority.ts";
import type { InstanceId } from "./protocol/wire.ts";

/** The revision of the record that a pod's role label came from. */
const revisionAnnotation = "amarre.dev/role-revision";

/** An instance joins `X-rw` as soon as its promotion has shut clients out, since kube-proxy may take a second. */
export function labelOf(record: Authority, id: InstanceId): ReturnType<typeof roleOf> {
  return record.election?.chosen === id ? "primary" : roleOf(record, id);
}

/**
 * The patch that puts a pod behind the Service that the record says, if it is not there.
 * The primary's agent and the operator both send it, and neither can undo the other's with an older record.
 */
export function rolePatch({ metadata }: Pod, record: Authority, id: InstanceId): MergePatch<Pod> | undefined {
  const role = labelOf(record, id);
  const outdated = Number(metadata.annotations?.[revisionAnnotation]) > record.revision;
  if (outdated || metadata.labels?.[clusterLabels.instanceRole] === role) return undefined;
  return {
    metadata: {
      resourceVersion: metadata.resourceVersion,
      labels: { [clusterLabels.instanceRole]: role ?? null },
      annotations: { [revisionAnnotation]: String(record.revision) },
    },
  };
}

import type { Cluster } from "../../kinds/cluster.ts";
import type { KubeObject } from "../../kube/kind.ts";
import type { Labels } from "../../kube/selector.ts";

/** The keys that an object has from `inheritedMetadata`, so that each goes when it leaves the spec. */
const keyLists = { labels: "amarre.dev/inherited-labels", annotations: "amarre.dev/inherited-annotations" } as const;

export function inheritedBy({ spec }: Cluster): { labels: Labels; annotations: Labels } {
  const { labels = {}, annotations = {} } = spec.inheritedMetadata ?? {};
  const listed = (list: string, marks: Labels): Labels =>
    Object.keys(marks).length > 0 ? { [list]: Object.keys(marks).sort().join(",") } : {};
  return {
    labels,
    annotations: { ...annotations, ...listed(keyLists.labels, labels), ...listed(keyLists.annotations, annotations) },
  };
}

type Changes = Record<string, string | null>;

/** The merge patch that brings an object's inherited labels and annotations up to date, if they are not. */
export function inheritancePatch(
  cluster: Cluster,
  { metadata }: KubeObject,
): { metadata: { labels: Changes; annotations: Changes } } | undefined {
  const wanted = inheritedBy(cluster);
  const changesTo = (part: keyof typeof keyLists, more: readonly string[] = []): Changes => {
    const before = metadata.annotations?.[keyLists[part]]?.split(",") ?? [];
    const keys = [...before, ...more, ...Object.keys(wanted[part])];
    const changed = keys.filter((key) => metadata[part]?.[key] !== wanted[part][key]);
    return Object.fromEntries(changed.map((key) => [key, wanted[part][key] ?? null]));
  };
  const [labels, annotations] = [changesTo("labels"), changesTo("annotations", Object.values(keyLists))];
  return Object.keys({ ...labels, ...annotations }).length > 0 ? { metadata: { labels, annotations } } : undefined;
}

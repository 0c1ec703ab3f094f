import type { Cluster } from "./cluster.ts";
import { majorInTag } from "./cluster-image.ts";
import { defaultPostgresImage } from "./cluster-names.ts";

type Seen = Pick<Cluster, "spec" | "status">;

/** The major version that the spec asks for. With no image named, a Cluster stays on the one that it has. */
export function majorAskedBy({ spec, status }: Seen): number | undefined {
  if (spec.imageCatalogRef) return spec.imageCatalogRef.major;
  if (spec.imageName) return majorInTag(spec.imageName);
  return status?.pgDataImageInfo?.majorVersion ?? majorInTag(defaultPostgresImage);
}

export function changesMajor(cluster: Seen): boolean {
  const held = cluster.status?.pgDataImageInfo?.majorVersion;
  return held !== undefined && majorAskedBy(cluster) !== held;
}

/** The image of a Cluster's pods. A catalogue's comes through the status, where the operator puts it. */
export function postgresImageOf(cluster: Seen): string {
  const named = changesMajor(cluster) ? undefined : cluster.spec.imageName;
  return named ?? cluster.status?.image ?? defaultPostgresImage;
}

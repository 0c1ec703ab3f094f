import type { Cluster } from "../../kinds/cluster.ts";
import { clusterFaults } from "../../kinds/cluster-faults.ts";
import { changesMajor, majorAskedBy, postgresImageOf } from "../../kinds/cluster-version.ts";
import { ClusterImageCatalog, catalogFaults, type catalogKinds, ImageCatalog } from "../../kinds/image-catalog.ts";
import type { Context, Stored } from "../../sdk/index.ts";

type Reader = Pick<Context<(typeof catalogKinds)[number]>, "get">;

export interface Admitted {
  /** With the image that it is to run in its status. */
  readonly cluster: Stored<Cluster>;
  /** What admission would have refused, and what is amiss in its catalogue. */
  readonly faults: readonly string[];
}

/** Checks a Cluster again, since admission can be turned off, and a catalogue changes without it. */
export function admit(cluster: Stored<Cluster>, context: Reader): Admitted {
  const listed = changesMajor(cluster) ? {} : listedImage(cluster, context);
  const faults = [...clusterFaults(cluster), ...(listed.fault ? [listed.fault] : [])];
  if (faults.length > 0 && !cluster.status?.image) return { cluster, faults };
  const image = listed.image ?? postgresImageOf(cluster);
  const majorVersion = cluster.status?.pgDataImageInfo?.majorVersion ?? majorAskedBy(cluster);
  const pgDataImageInfo = majorVersion === undefined ? undefined : { image, majorVersion };
  return { cluster: { ...cluster, status: { ...cluster.status, image, pgDataImageInfo } }, faults };
}

function listedImage({ spec }: Cluster, { get }: Reader): { image?: string; fault?: string } {
  if (!spec.imageCatalogRef) return {};
  const { kind, name, major } = spec.imageCatalogRef;
  const catalog = kind === "ImageCatalog" ? get(ImageCatalog, name) : get(ClusterImageCatalog, name);
  const fault = (what: string) => ({ fault: `spec.imageCatalogRef: the ${kind} ${name} ${what}` });
  if (!catalog) return fault("does not exist");
  const entry = catalog.spec.images.find((one) => one.major === major);
  if (!entry) return fault(`has no image for PostgreSQL ${major}`);
  const [flaw] = catalogFaults({ spec: { images: [entry] } });
  return flaw ? fault(`cannot be used: ${flaw.replace("spec.images[0]", "its entry")}`) : { image: entry.image };
}

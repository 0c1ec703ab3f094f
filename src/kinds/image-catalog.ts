import { z } from "zod";
import type { ObjectOf } from "../kube/kind.ts";
import { resource } from "../sdk/resource.ts";
import { withRules } from "../sdk/schema.ts";
import { imageReference, majorInTag, majorVersion, newMajorRefusal, supportedMajors } from "./cluster-image.ts";
import { unsupportedFields } from "./unsupported-fields.ts";

const uniqueBy = <Key extends string, Entry extends z.ZodType<Record<Key, unknown>>>(key: Key, entry: Entry) =>
  withRules(z.array(entry).max(32), {
    rule: `self.all(one, self.exists_one(other, other.${key} == one.${key}))`,
    message: `each ${key} may be listed once`,
    holds: (entries) => new Set(entries.map((one) => one[key])).size === entries.length,
  });

const definition = {
  description: "The image to run for each major version of PostgreSQL.",
  keepUnknownFields: true,
  spec: z.strictObject({
    images: uniqueBy("major", z.strictObject({ major: majorVersion, image: imageReference })),
    /** Images of other programs, such as a Pooler's PgBouncer. */
    componentImages: uniqueBy("key", z.strictObject({ key: z.string().max(63), image: imageReference })).optional(),
  }),
};

export const ImageCatalog = resource("postgresql.cnpg.io/v1", "ImageCatalog", definition);
export type ImageCatalog = ObjectOf<typeof ImageCatalog>;

export const ClusterImageCatalog = resource("postgresql.cnpg.io/v1", "ClusterImageCatalog", {
  ...definition,
  scope: "Cluster",
});
export type ClusterImageCatalog = ObjectOf<typeof ClusterImageCatalog>;

export const catalogKinds = [ImageCatalog, ClusterImageCatalog] as const;

export function catalogFaults({ spec }: Pick<ImageCatalog, "spec">): string[] {
  const misfiled = spec.images.flatMap(({ image, major }, index) => {
    // A catalogue's tags are free, so only one that reads as a version of PostgreSQL can contradict its entry.
    const tagged = majorInTag(image) ?? 0;
    if (tagged < 10 || tagged > supportedMajors.newest + 1 || tagged === major) return [];
    return [`spec.images[${index}] lists ${image} as PostgreSQL ${major}, but ${newMajorRefusal}`];
  });
  return [...unsupportedFields(ImageCatalog, spec), ...misfiled];
}

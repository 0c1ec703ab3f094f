import { z } from "zod";
import { withRules } from "../sdk/schema.ts";
import { objectName, reference } from "./cluster-fields.ts";

export const supportedMajors = { oldest: 16, newest: 18 } as const;

export const importRoute = "the data must go into a new Cluster, through bootstrap.initdb.import";
export const newMajorRefusal = `the major version cannot be changed: ${importRoute}`;

export const imageReference = z.string().min(1).max(512).regex(/^\S+$/, "expected no spaces");
export const majorVersion = z.int().min(10).max(99);

export const catalogReference = {
  apiGroup: z.literal("postgresql.cnpg.io").optional(),
  kind: z.enum(["ImageCatalog", "ClusterImageCatalog"]),
  name: objectName,
};

/** The number with which an image's tag begins. */
export function majorInTag(image: string): number | undefined {
  const digits = /^[^@]*:(\d+)[^/@]*(@|$)/.exec(image)?.[1];
  return digits === undefined ? undefined : Number(digits);
}

const majorInCel = (image: string): string => `${image}.split('@')[0].find(':[0-9]+[^/]*$').find('[0-9]+')`;

/** Which PostgreSQL runs: fields of `spec`. */
export const imageFields = {
  imageName: withRules(imageReference, {
    rule: `${majorInCel("self")} == ${majorInCel("oldSelf")}`,
    message: newMajorRefusal,
  }).optional(),
  imageCatalogRef: z
    .strictObject({
      ...catalogReference,
      major: withRules(majorVersion, { rule: "self == oldSelf", message: newMajorRefusal }),
    })
    .optional(),
  imagePullPolicy: z.enum(["Always", "IfNotPresent", "Never"]).optional(),
  imagePullSecrets: z.array(reference).optional(),
};

/** Fields of `status`. They keep a Cluster on its image while its spec or its catalogue names none that it can run. */
export const imageStatusFields = {
  image: z.string(),
  pgDataImageInfo: z.object({ image: z.string(), majorVersion: z.int() }),
};

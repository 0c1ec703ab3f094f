import { z } from "zod";
import type { ServiceSpec } from "../kube/generated/core.ts";
import { opaque } from "../sdk/schema.ts";
import { objectName } from "./cluster-fields.ts";

const texts = z.record(z.string(), z.string());
const marks = { labels: texts.optional(), annotations: texts.optional() };

/** The objects around a Cluster's pods: fields of `spec`. */
export const objectFields = {
  inheritedMetadata: z.strictObject(marks).optional(),
  serviceAccountTemplate: z.strictObject({ metadata: z.strictObject(marks) }).optional(),
  /** An existing ServiceAccount, in place of the Cluster's own. */
  serviceAccountName: objectName.optional(),
};

const serviceName = z
  .string()
  .regex(/^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$/, "expected at most 63 lowercase letters, digits and hyphens");

/** Fields of `spec.managed`. */
export const managedObjectFields = {
  services: z
    .strictObject({
      disabledDefaultServices: z.array(z.enum(["ro", "r"])).optional(),
      additional: z
        .array(
          z.strictObject({
            selectorType: z.enum(["rw", "ro", "r"]),
            updateStrategy: z.enum(["patch", "replace"]).optional(),
            serviceTemplate: z.strictObject({
              metadata: z.strictObject({ name: serviceName, ...marks }),
              spec: opaque<ServiceSpec>().optional(),
            }),
          }),
        )
        .max(50)
        .optional(),
    })
    .optional(),
};

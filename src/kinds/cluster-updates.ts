import { z } from "zod";

/** How changes and evictions reach the instances: fields of `spec`. */
export const updateFields = {
  enablePDB: z.boolean().optional(),
  primaryUpdateStrategy: z.enum(["unsupervised"]).optional(),
};

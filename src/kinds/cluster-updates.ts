import { z } from "zod";

/** How changes and evictions reach the instances: fields of `spec`. */
export const updateFields = {
  enablePDB: z.boolean().optional(),
  /** `supervised` leaves the primary's turn in an update to a person. */
  primaryUpdateStrategy: z.enum(["unsupervised", "supervised"]).optional(),
  /** How the primary takes up settings that need a restart. A new pod always comes after a switchover. */
  primaryUpdateMethod: z.enum(["restart", "switchover"]).optional(),
};

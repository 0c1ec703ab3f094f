import { z } from "zod";

/** Replication and failover: fields of `spec`. */
export const replicationFields = {
  /** Seconds to wait, beyond the heartbeats' time-out, before replacing a silent primary. */
  failoverDelay: z.int().min(0).max(86_400).optional(),
};

/** Fields of `spec.postgresql`. */
export const postgresqlReplicationFields = {
  synchronous: z
    .strictObject({
      method: z.enum(["any"]),
      number: z.int().min(1),
      dataDurability: z.enum(["required", "preferred"]).default("required"),
    })
    .optional(),
};

import { z } from "zod";
import { withRules } from "../sdk/schema.ts";
import { withoutEffect } from "./unsupported-fields.ts";

const highAvailability = z.strictObject({
  enabled: withRules(z.boolean(), {
    rule: "self",
    message: "each replica always has a slot; limit the WAL that it holds with max_slot_wal_keep_size",
    holds: (enabled) => enabled,
  }).optional(),
  slotPrefix: withoutEffect(z.string().max(63), "slots are named after their instances' volumes").optional(),
  synchronizeLogicalDecoding: withRules(z.boolean(), {
    rule: "!self",
    message: "logical slots are not carried over to a new primary",
    holds: (enabled) => !enabled,
  }).optional(),
});

/** Replication and failover: fields of `spec`. */
export const replicationFields = {
  /** Seconds to wait, beyond the heartbeats' time-out, before replacing a silent primary. */
  failoverDelay: z.int().min(0).max(86_400).optional(),
  replicationSlots: z
    .strictObject({
      highAvailability: highAvailability.optional(),
      updateInterval: withoutEffect(z.int().min(1), "a new primary makes its replicas' slots itself").optional(),
      synchronizeReplicas: withoutEffect(
        z.strictObject({ enabled: z.boolean().optional(), excludePatterns: z.array(z.string()).optional() }),
        "slots of your own stay on the instance where they were made",
      ).optional(),
    })
    .optional(),
};

const labelKeys = z.array(z.string().min(1).max(316)).max(10);

const synchronous = withRules(
  z.strictObject({
    method: z.enum(["any", "first"]),
    number: z.int().min(1),
    dataDurability: z.enum(["required", "preferred"]).default("required"),
    maxStandbyNamesFromCluster: z.int().optional(),
    /** The quorum is checked before every failover, whatever this says. */
    failoverQuorum: z.boolean().optional(),
    podFailureDomainKeys: labelKeys.optional(),
    nodeFailureDomainKeys: labelKeys.optional(),
  }),
  {
    rule: "!has(self.maxStandbyNamesFromCluster) || self.maxStandbyNamesFromCluster >= self.number",
    message: "maxStandbyNamesFromCluster must be at least number",
    holds: ({ number, maxStandbyNamesFromCluster = number }) => maxStandbyNamesFromCluster >= number,
  },
  {
    rule: "!has(self.podFailureDomainKeys) || !has(self.nodeFailureDomainKeys)",
    message: "podFailureDomainKeys and nodeFailureDomainKeys exclude each other",
    holds: ({ podFailureDomainKeys, nodeFailureDomainKeys }) => !podFailureDomainKeys || !nodeFailureDomainKeys,
  },
);

/** Fields of `spec.postgresql`. */
export const postgresqlReplicationFields = {
  synchronous: synchronous.optional(),
  /** The older form of `synchronous.nodeFailureDomainKeys`. */
  syncReplicaElectionConstraint: z
    .strictObject({ enabled: z.boolean(), nodeLabelsAntiAffinity: labelKeys.optional() })
    .optional(),
};

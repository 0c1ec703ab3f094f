import { z } from "zod";
import { externalCluster, initdbSchema } from "../../kinds/cluster-bootstrap.ts";
import type { DeepReadonly } from "../../sdk/index.ts";
import { backupSettings } from "../backup/contract.ts";
import { decode } from "./wire.ts";

const policy = z.object({
  /** `preferred` drops failed voters, `required` blocks commits instead, and `async` never waits. */
  durability: z.enum(["preferred", "required", "async"]),
  acks: z.int().min(1),
  failoverDelayMs: z.int().min(0),
  /** By priority, as PostgreSQL's `FIRST`. */
  first: z.boolean().optional(),
  /** How many standbys may acknowledge at most. */
  mostCounted: z.int().min(1).optional(),
  /** Each instance's failure domain, by its name. Standbys that differ from the primary in every value are preferred. */
  domains: z.record(z.string(), z.array(z.string()).readonly()).readonly().optional(),
});
export type Policy = z.output<typeof policy>;

export const tuning = z.object({
  /** Identifies the other fields. */
  digest: z.string(),
  volumeBytes: z.number(),
  parameters: z.record(z.string(), z.string()).readonly(),
  hba: z.array(z.string()).readonly(),
  ident: z.array(z.string()).readonly().optional(),
  walSegmentMb: z.int().optional(),
  archives: z.literal(true).optional(),
});
/** The user's part of PostgreSQL's configuration. */
export type Tuning = z.output<typeof tuning>;

const initdb = z.object({ ...initdbSchema.shape, owner: z.string() });
export type Initdb = DeepReadonly<z.output<typeof initdb>>;

/** `custom` says that the operator gathers custom queries in a Secret. */
const monitoring = z.object({ tls: z.boolean(), defaults: z.boolean(), custom: z.boolean(), ttlMs: z.number() });
export type Monitoring = z.output<typeof monitoring>;
export const defaultMonitoring: Monitoring = { tls: false, defaults: true, custom: false, ttlMs: 30_000 };

const source = z.object(externalCluster.shape);

/** With a `source`, the first data is imported from it, or else copied, and `initdb` then gives only the database and its owner. */
const settings = z.object({
  version: z.literal(1),
  policy,
  tuning,
  initdb,
  source: source.optional(),
  monitoring: monitoring.optional(),
  ...backupSettings,
});
/** What the operator tells the agents of a Cluster's spec. It sits beside the authority record. */
export type Settings = DeepReadonly<z.output<typeof settings>>;

export function parseSettings(text: string | undefined): Settings {
  return decode("the agents' settings", settings, text);
}

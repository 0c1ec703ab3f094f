/** What the operator, a Pooler's agents and a Cluster's agents agree on. */
import { z } from "zod";
import { podLayout } from "../agent-environment.ts";
import { decode } from "../protocol/wire.ts";

/** It logs in by certificate, and may only look up other roles' verifiers. */
export const poolerUser = "cnpg_pooler_pgbouncer";
export const defaultAuthQuery = "SELECT usename, passwd FROM public.user_search($1)";

/**
 * Each Pooler pod keeps a session named `watching` on the instances that it uses. A primary that is about to stop
 * notifies `channel`, and waits until each of them has drained and taken the name `held`.
 */
export const hold = { channel: "amarre_handover", watching: "amarre-pooler", held: "amarre-pooler-held" } as const;

export const poolerLayout = {
  scratch: podLayout.scratch,
  credentials: "/etc/amarre/credentials",
  port: 5432,
  probePort: 8000,
  metricsPort: 9127,
} as const;

/** The folders of the credentials folder, each of which holds one Secret. */
export type CredentialFolder = "client-tls" | "client-ca" | "server-tls" | "server-ca" | "auth";

export const poolerNames = (pooler: string) =>
  ({ settings: `${pooler}-pgbouncer`, clientTls: `${pooler}-tls`, serverTls: `${pooler}-auth` }) as const;

const settings = z.object({
  version: z.literal(1),
  /** Identifies the other fields. */
  digest: z.string(),
  type: z.enum(["rw", "ro", "r"]),
  poolMode: z.enum(["session", "transaction"]),
  paused: z.boolean(),
  parameters: z.record(z.string(), z.string().optional()).readonly(),
  hba: z.array(z.string()).readonly(),
  authQuery: z.string().optional(),
  metricsTls: z.boolean(),
});
/** In the Pooler's ConfigMap, under `settings`. */
export type PoolerSettings = z.output<typeof settings>;

export function parsePoolerSettings(text: string | undefined): PoolerSettings {
  return decode("the Pooler's settings", settings, text);
}

/** On that ConfigMap, from its agents: the digest of settings that PgBouncer has refused, a space, and why. */
export const refusalAnnotation = "amarre.dev/refusal";

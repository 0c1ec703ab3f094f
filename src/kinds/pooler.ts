import { z } from "zod";
import type * as apps from "../kube/generated/apps.ts";
import type * as core from "../kube/generated/core.ts";
import type { ObjectOf } from "../kube/kind.ts";
import { resource } from "../sdk/resource.ts";
import { immutable, opaque, withRules } from "../sdk/schema.ts";
import { line, objectName, reference } from "./cluster-fields.ts";
import { catalogReference, imageReference } from "./cluster-image.ts";
import { scraping } from "./cluster-monitoring.ts";

/** PgBouncer's settings that are left to the user. */
const parameterNames = `
  application_name_add_host auth_type auth_user autodb_idle_timeout cancel_wait_timeout client_idle_timeout
  client_login_timeout client_tls13_ciphers client_tls_ciphers client_tls_protocols client_tls_sslmode
  default_pool_size disable_pqexec dns_max_ttl dns_nxdomain_ttl idle_transaction_timeout ignore_startup_parameters
  listen_backlog log_connections log_disconnections log_pooler_errors log_stats max_client_conn max_db_connections
  max_packet_size max_prepared_statements max_user_connections min_pool_size pkt_buf query_timeout query_wait_timeout
  reserve_pool_size reserve_pool_timeout sbuf_loopcnt server_check_delay server_check_query server_connect_timeout
  server_fast_close server_idle_timeout server_lifetime server_login_retry server_reset_query
  server_reset_query_always server_round_robin server_tls13_ciphers server_tls_ciphers server_tls_protocols
  server_tls_sslmode stats_period suspend_timeout tcp_defer_accept tcp_keepalive tcp_keepcnt tcp_keepidle
  tcp_keepintvl tcp_socket_buffer tcp_user_timeout track_extra_parameters verbose`
  .trim()
  .split(/\s+/);

const parameters = withRules(
  z.strictObject(Object.fromEntries(parameterNames.map((name) => [name, line(1024).optional()]))),
  {
    rule: "!has(self.server_tls_sslmode) || self.server_tls_sslmode.lowerAscii() != 'verify-full'",
    message: "server_tls_sslmode cannot be verify-full, since instances are reached by address; use verify-ca",
    holds: ({ server_tls_sslmode }) => server_tls_sslmode?.toLowerCase() !== "verify-full",
  },
);

const pgbouncerFields = z.strictObject({
  poolMode: z.enum(["session", "transaction"]).default("session"),
  parameters: parameters.optional(),
  pg_hba: z.array(line(1024)).max(200).optional(),
  paused: z.boolean().default(false),
  authQuery: z.string().max(4096).optional(),
  authQuerySecret: reference.optional(),
  /** Towards PostgreSQL. */
  serverTLSSecret: reference.optional(),
  serverCASecret: reference.optional(),
  /** Towards applications. */
  clientTLSSecret: reference.optional(),
  clientCASecret: reference.optional(),
  image: imageReference.optional(),
  imageCatalogRef: z.strictObject({ ...catalogReference, key: z.string().min(1).max(63) }).optional(),
});

const pgbouncer = withRules(pgbouncerFields, {
  rule: "!has(self.image) || !has(self.imageCatalogRef)",
  message: "image and imageCatalogRef exclude each other",
  holds: ({ image, imageCatalogRef }) => !image || !imageCatalogRef,
});

const texts = z.record(z.string(), z.string()).optional();
const template = <Spec extends object>() =>
  z.strictObject({
    metadata: z.strictObject({ labels: texts, annotations: texts }).optional(),
    spec: opaque<Spec>().optional(),
  });

export const Pooler = resource("postgresql.cnpg.io/v1", "Pooler", {
  description: "PgBouncer in front of a Cluster.",
  keepUnknownFields: true,
  spec: z.strictObject({
    cluster: immutable(reference),
    type: z.enum(["rw", "ro", "r"]).default("rw"),
    instances: z.int().min(0).max(1000).default(1),
    pgbouncer: pgbouncer.prefault({}),
    template: template<Partial<core.PodSpec>>().optional(),
    serviceTemplate: template<core.ServiceSpec>().optional(),
    deploymentStrategy: opaque<apps.DeploymentStrategy>().optional(),
    serviceAccountName: objectName.optional(),
    monitoring: scraping.optional(),
  }),
  status: z.object({
    phase: z.enum(["active", "paused", "inactive", "failed"]),
    phaseReason: z.string(),
    instances: z.int(),
    readyInstances: z.int(),
    image: z.string(),
    /** Of its pods, for a HorizontalPodAutoscaler. */
    selector: z.string(),
  }),
  conditions: ["Ready", "Monitored"],
  columns: [
    { name: "Age", type: "date", jsonPath: ".metadata.creationTimestamp" },
    { name: "Cluster", type: "string", jsonPath: ".spec.cluster.name" },
    { name: "Type", type: "string", jsonPath: ".spec.type" },
    { name: "Phase", type: "string", jsonPath: ".status.phase" },
    { name: "Ready", type: "integer", jsonPath: ".status.readyInstances" },
    { name: "Reason", type: "string", jsonPath: ".status.phaseReason", priority: 1 },
  ],
  scale: {
    specReplicasPath: ".spec.instances",
    statusReplicasPath: ".status.instances",
    labelSelectorPath: ".status.selector",
  },
});
export type Pooler = ObjectOf<typeof Pooler>;

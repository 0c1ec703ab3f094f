import { z } from "zod";
import type * as core from "../kube/generated/core.ts";
import type { ObjectOf } from "../kube/kind.ts";
import { resource } from "../sdk/resource.ts";
import { immutable, opaque, quantity, withRules } from "../sdk/schema.ts";
import { accessFields, managedAccessFields } from "./cluster-access.ts";
import { identifier, line, objectName, reference } from "./cluster-fields.ts";
import { monitoringFields } from "./cluster-monitoring.ts";
import { defaultPostgresImage } from "./cluster-names.ts";
import { parameters } from "./cluster-parameters.ts";
import { postgresqlReplicationFields, replicationFields } from "./cluster-replication.ts";
import { clusterConditions, clusterStatus } from "./cluster-status.ts";
import { updateFields } from "./cluster-updates.ts";

const statements = z.array(z.string()).max(100);
const amounts = z.record(z.string(), quantity());

const majorOf = (image: string): string => `${image}.split('@')[0].find(':[0-9]+[^/]*$').find('[0-9]+')`;
const imageName = withRules(z.string().min(1).max(512), {
  rule: `${majorOf("self")} == ${majorOf("oldSelf")}`,
  message: "the major version cannot be changed: create a new Cluster and copy the data with pg_dump",
});

const size = withRules(
  z
    .string()
    .max(32)
    .regex(/^[0-9]+(\.[0-9]+)?([KMGTP]i|[kMGTP])?$/, "expected a size such as 1Gi"),
  { rule: "quantity(self).compareTo(quantity(oldSelf)) >= 0", message: "a volume cannot shrink" },
);

const storage = withRules(z.strictObject({ size, storageClass: objectName.optional() }), {
  rule: "has(self.storageClass) == has(oldSelf.storageClass) && (!has(self.storageClass) || self.storageClass == oldSelf.storageClass)",
  message: "storageClass cannot be changed",
});

const initdb = withRules(
  z.strictObject({
    database: identifier.default("app"),
    /** The default is the database's name. */
    owner: identifier.optional(),
    secret: reference.optional(),
    encoding: identifier.optional(),
    localeCollate: identifier.optional(),
    localeCType: identifier.optional(),
    dataChecksums: z.boolean().optional(),
    postInitSQL: statements.optional(),
    postInitTemplateSQL: statements.optional(),
    postInitApplicationSQL: statements.optional(),
  }),
  {
    rule: "!((has(self.owner) ? self.owner : has(self.database) ? self.database : '') in ['postgres', 'streaming_replica'])",
    message: "the owner cannot be postgres or streaming_replica",
    holds: ({ database, owner = database }) => owner !== "postgres" && owner !== "streaming_replica",
  },
);

const affinity = z.strictObject({
  enablePodAntiAffinity: z.boolean().optional(),
  podAntiAffinityType: z.enum(["preferred", "required"]).optional(),
  topologyKey: z.string().max(316).optional(),
  nodeSelector: z.record(z.string(), z.string()).optional(),
  nodeAffinity: opaque<core.NodeAffinity>().optional(),
  tolerations: z.array(opaque<core.Toleration>()).optional(),
  additionalPodAffinity: opaque<core.PodAffinity>().optional(),
  additionalPodAntiAffinity: opaque<core.PodAntiAffinity>().optional(),
});

const postgresql = z.strictObject({
  parameters: parameters.optional(),
  pg_hba: z.array(line(1024)).max(200).optional(),
  ...postgresqlReplicationFields,
});

const spec = withRules(
  z.strictObject({
    description: z.string().optional(),
    instances: z.int().min(1).max(9).default(1),
    imageName: imageName.default(defaultPostgresImage),
    imagePullPolicy: z.enum(["Always", "IfNotPresent", "Never"]).optional(),
    imagePullSecrets: z.array(reference).optional(),
    postgresUID: immutable(z.int().min(1)).default(26),
    postgresGID: immutable(z.int().min(1)).default(26),
    storage,
    resources: z.strictObject({ requests: amounts.optional(), limits: amounts.optional() }).optional(),
    affinity: affinity.optional(),
    topologySpreadConstraints: z.array(opaque<core.TopologySpreadConstraint>()).optional(),
    priorityClassName: objectName.optional(),
    bootstrap: immutable(z.strictObject({ initdb: initdb.prefault({}) })).prefault({}),
    postgresql: postgresql.optional(),
    managed: z.strictObject({ ...managedAccessFields }).optional(),
    ...accessFields,
    ...monitoringFields,
    ...replicationFields,
    ...updateFields,
  }),
  {
    rule: "!has(self.postgresql) || !has(self.postgresql.synchronous) || self.postgresql.synchronous.number < self.instances",
    message: "postgresql.synchronous.number must be less than instances",
    holds: ({ postgresql, instances }) => (postgresql?.synchronous?.number ?? 0) < instances,
  },
);

export const Cluster = resource("postgresql.cnpg.io/v1", "Cluster", {
  description: "A PostgreSQL primary and its streaming replicas.",
  spec,
  status: clusterStatus,
  conditions: clusterConditions,
  columns: [
    { name: "Age", type: "date", jsonPath: ".metadata.creationTimestamp" },
    { name: "Instances", type: "integer", jsonPath: ".status.instances" },
    { name: "Ready", type: "integer", jsonPath: ".status.readyInstances" },
    { name: "Status", type: "string", jsonPath: ".status.phase" },
    { name: "Primary", type: "string", jsonPath: ".status.currentPrimary" },
    { name: "Reason", type: "string", jsonPath: ".status.phaseReason", priority: 1 },
  ],
  scale: { specReplicasPath: ".spec.instances", statusReplicasPath: ".status.instances" },
});
export type Cluster = ObjectOf<typeof Cluster>;

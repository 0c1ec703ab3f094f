import { z } from "zod";
import type { DeepReadonly } from "../sdk/resource.ts";
import { withRules } from "../sdk/schema.ts";
import { pluginSchema } from "./cluster-backup.ts";
import { identifier, keyReference, line, objectName, reference } from "./cluster-fields.ts";
import { recoveryFields } from "./cluster-recovery.ts";
import { storeSchema } from "./object-store.ts";

const application = {
  database: identifier.default("app"),
  /** The default is the database's name. */
  owner: identifier.optional(),
  secret: reference.optional(),
};
const ordinaryOwner = {
  rule: "!((has(self.owner) ? self.owner : has(self.database) ? self.database : '') in ['postgres', 'streaming_replica'])",
  message: "the owner cannot be postgres or streaming_replica",
  holds: ({ database, owner = database }: { database: string; owner?: string | undefined }) =>
    owner !== "postgres" && owner !== "streaming_replica",
};

const statements = z.array(z.string()).max(1000).optional();
const keys = z.array(keyReference).max(100).optional();
const scripts = z.strictObject({ secretRefs: keys, configMapRefs: keys }).optional();

const toolOptions = z.array(line(1024)).max(50).optional();

const importSchema = z.strictObject({
  type: z.enum(["microservice", "monolith"]),
  source: z.strictObject({ externalCluster: objectName }),
  databases: z.array(identifier).min(1).max(1000),
  roles: z.array(identifier).max(1000).optional(),
  schemaOnly: z.boolean().optional(),
  postImportApplicationSQL: statements,
  pgDumpExtraOptions: toolOptions,
  pgRestoreExtraOptions: toolOptions,
  pgRestorePredataOptions: toolOptions,
  pgRestoreDataOptions: toolOptions,
  pgRestorePostdataOptions: toolOptions,
});
export type Import = DeepReadonly<z.output<typeof importSchema>>;

export const initdbSchema = z.strictObject({
  ...application,
  import: importSchema.optional(),
  encoding: identifier.optional(),
  locale: identifier.optional(),
  localeCollate: identifier.optional(),
  localeCType: identifier.optional(),
  localeProvider: z.enum(["libc", "icu", "builtin"]).optional(),
  icuLocale: line(255).optional(),
  icuRules: z.string().max(4096).optional(),
  builtinLocale: identifier.optional(),
  dataChecksums: z.boolean().optional(),
  /** In megabytes. */
  walSegmentSize: z.int().min(1).max(1024).optional(),
  /** Further arguments of initdb. */
  options: toolOptions,
  postInitSQL: statements,
  postInitSQLRefs: scripts,
  postInitTemplateSQL: statements,
  postInitTemplateSQLRefs: scripts,
  postInitApplicationSQL: statements,
  postInitApplicationSQLRefs: scripts,
});
export type Initdb = DeepReadonly<z.output<typeof initdbSchema>>;

export const externalCluster = z.strictObject({
  name: objectName,
  /** libpq's keywords. */
  connectionParameters: z.record(z.string(), line(1024)).optional(),
  password: keyReference.optional(),
  sslCert: keyReference.optional(),
  sslKey: keyReference.optional(),
  sslRootCert: keyReference.optional(),
  barmanObjectStore: storeSchema.optional(),
  plugin: pluginSchema.optional(),
});
export type ExternalCluster = DeepReadonly<z.output<typeof externalCluster>>;

/** Where the first data comes from: fields of `spec`. */
export const bootstrapFields = {
  bootstrap: z
    .strictObject({
      initdb: withRules(initdbSchema, ordinaryOwner).optional(),
      pg_basebackup: withRules(z.strictObject({ ...application, source: objectName }), ordinaryOwner).optional(),
      recovery: withRules(z.strictObject({ ...application, ...recoveryFields }), ordinaryOwner).optional(),
    })
    .prefault({}),
  externalClusters: z.array(externalCluster).max(50).optional(),
};

interface Bootstrapped {
  readonly spec: DeepReadonly<z.output<z.ZodObject<typeof bootstrapFields>>>;
}

export interface Application {
  readonly database: string;
  readonly owner: string;
  /** The user's own Secret with the owner's password. Without one, `X-app` is generated. */
  readonly secret: { readonly name: string } | undefined;
}

/** The application's database, however the Cluster is bootstrapped. */
export function applicationOf({ spec: { bootstrap } }: Bootstrapped): Application {
  const {
    database = "app",
    owner = database,
    secret,
  } = bootstrap.recovery ?? bootstrap.pg_basebackup ?? bootstrap.initdb ?? {};
  return { database, owner, secret };
}

export function externalNamed({ spec }: Bootstrapped, wanted: string | undefined): ExternalCluster | undefined {
  return spec.externalClusters?.find(({ name }) => name === wanted);
}

/** The server that `bootstrap.pg_basebackup` copies, or that `bootstrap.initdb.import` dumps. */
export function sourceOf(cluster: Bootstrapped): ExternalCluster | undefined {
  const { pg_basebackup, initdb } = cluster.spec.bootstrap;
  return externalNamed(cluster, pg_basebackup?.source ?? initdb?.import?.source.externalCluster);
}

export function secretsOfServer({ password, sslCert, sslKey, sslRootCert }: Omit<ExternalCluster, "name">): string[] {
  return namesOf([password, sslCert, sslKey, sslRootCert]);
}

function namesOf(references: readonly ({ readonly name: string } | undefined)[]): string[] {
  return [...new Set(references.flatMap((one) => one?.name ?? []))];
}

/** The names of the objects that the first instance reads as it bootstraps. */
export function bootstrapInputs(cluster: Bootstrapped): { secrets: string[]; configMaps: string[] } {
  const { postInitSQLRefs, postInitTemplateSQLRefs, postInitApplicationSQLRefs } = cluster.spec.bootstrap.initdb ?? {};
  const hooks = [postInitSQLRefs, postInitTemplateSQLRefs, postInitApplicationSQLRefs];
  return {
    secrets: [...namesOf(hooks.flatMap((hook) => hook?.secretRefs)), ...secretsOfServer(sourceOf(cluster) ?? {})],
    configMaps: namesOf(hooks.flatMap((hook) => hook?.configMapRefs)),
  };
}

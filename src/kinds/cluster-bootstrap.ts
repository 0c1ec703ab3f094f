import { z } from "zod";
import type { DeepReadonly } from "../sdk/resource.ts";
import { withRules } from "../sdk/schema.ts";
import { identifier, keyReference, line, objectName, reference } from "./cluster-fields.ts";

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

export const initdbSchema = z.strictObject({
  ...application,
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
  options: z.array(line(1024)).max(50).optional(),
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
});
export type ExternalCluster = DeepReadonly<z.output<typeof externalCluster>>;

/** Where the first data comes from: fields of `spec`. */
export const bootstrapFields = {
  bootstrap: z
    .strictObject({
      initdb: withRules(initdbSchema, ordinaryOwner).optional(),
      pg_basebackup: withRules(z.strictObject({ ...application, source: objectName }), ordinaryOwner).optional(),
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
  const { database = "app", owner = database, secret } = bootstrap.pg_basebackup ?? bootstrap.initdb ?? {};
  return { database, owner, secret };
}

/** The server that `bootstrap.pg_basebackup` copies. */
export function sourceOf({ spec }: Bootstrapped): ExternalCluster | undefined {
  return spec.externalClusters?.find(({ name }) => name === spec.bootstrap.pg_basebackup?.source);
}

/** The names of the objects that the first instance reads as it bootstraps. */
export function bootstrapInputs(cluster: Bootstrapped): { secrets: string[]; configMaps: string[] } {
  const { postInitSQLRefs, postInitTemplateSQLRefs, postInitApplicationSQLRefs } = cluster.spec.bootstrap.initdb ?? {};
  const hooks = [postInitSQLRefs, postInitTemplateSQLRefs, postInitApplicationSQLRefs];
  const { password, sslCert, sslKey, sslRootCert } = sourceOf(cluster) ?? {};
  const namesOf = (references: readonly ({ readonly name: string } | undefined)[]): string[] => [
    ...new Set(references.flatMap((one) => one?.name ?? [])),
  ];
  return {
    secrets: namesOf([...hooks.flatMap((hook) => hook?.secretRefs), password, sslCert, sslKey, sslRootCert]),
    configMaps: namesOf(hooks.flatMap((hook) => hook?.configMapRefs)),
  };
}

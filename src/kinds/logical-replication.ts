import { z } from "zod";
import type { ObjectOf } from "../kube/kind.ts";
import { resource } from "../sdk/resource.ts";
import { immutable, withRules } from "../sdk/schema.ts";
import { objectName, reference } from "./cluster-fields.ts";
import { appliedColumns, appliedStatus, reclaimPolicy, sqlName, sqlText } from "./sql-fields.ts";

/** On a Subscription: a new value has the publisher's sequences copied. */
export const syncSequencesAnnotation = "amarre.dev/sync-sequences";

const common = {
  cluster: immutable(reference),
  name: immutable(sqlName),
  dbname: immutable(sqlName),
  /** Of the `WITH` clause. */
  parameters: z.record(z.string(), sqlText(256)).optional(),
};

const mention = sqlText(63).min(1);

const published = withRules(
  z.strictObject({
    tablesInSchema: mention.optional(),
    table: z
      .strictObject({
        name: mention,
        schema: mention.optional(),
        only: z.boolean().optional(),
        columns: z.array(mention).max(1600).optional(),
      })
      .optional(),
  }),
  {
    rule: "has(self.tablesInSchema) != has(self.table)",
    message: "set either tablesInSchema or table",
    holds: ({ table, tablesInSchema }) => !table !== !tablesInSchema,
  },
);

export const Publication = resource("postgresql.cnpg.io/v1", "Publication", {
  description: "Tables whose changes a PostgreSQL Cluster offers by logical replication.",
  spec: z.strictObject({
    ...common,
    publicationReclaimPolicy: reclaimPolicy,
    target: withRules(
      z.strictObject({ allTables: z.boolean().optional(), objects: z.array(published).min(1).max(1000).optional() }),
      {
        rule: "(has(self.allTables) && self.allTables) != has(self.objects)",
        message: "set either allTables or objects",
        holds: ({ allTables, objects }) => !allTables !== !objects,
      },
    ),
  }),
  status: z.object(appliedStatus),
  columns: appliedColumns,
  keepUnknownFields: true,
});
export type Publication = ObjectOf<typeof Publication>;

export const Subscription = resource("postgresql.cnpg.io/v1", "Subscription", {
  description: "Takes the changes of another server's publication into a PostgreSQL Cluster.",
  spec: z.strictObject({
    ...common,
    subscriptionReclaimPolicy: reclaimPolicy,
    externalClusterName: objectName,
    publicationName: sqlName,
    publicationDBName: sqlName.optional(),
  }),
  /** `sequencesSynced` is the value of the annotation for which the sequences were last copied. */
  status: z.object({ ...appliedStatus, sequencesSynced: z.string() }),
  columns: appliedColumns,
  keepUnknownFields: true,
});
export type Subscription = ObjectOf<typeof Subscription>;

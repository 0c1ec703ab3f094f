import { z } from "zod";
import type { ObjectOf } from "../kube/kind.ts";
import { resource } from "../sdk/resource.ts";
import { immutable, withRules } from "../sdk/schema.ts";
import { reference } from "./cluster-fields.ts";
import { appliedColumns, appliedStatus, ensure, reclaimPolicy, sqlName, sqlText } from "./sql-fields.ts";

export const reservedRoles = ["postgres", "streaming_replica"];

const roleName = withRules(sqlName, {
  rule: "!(self in ['postgres', 'streaming_replica']) && !self.startsWith('pg_') && !self.startsWith('cnpg_')",
  message: "postgres, streaming_replica and names that start with pg_ or cnpg_ are reserved",
  holds: (name) => !reservedRoles.includes(name) && !/^(cn)?pg_/.test(name),
});

const roleFields = {
  name: roleName,
  ensure,
  comment: sqlText(1024).optional(),
  login: z.boolean().optional(),
  superuser: z.boolean().optional(),
  createdb: z.boolean().optional(),
  createrole: z.boolean().optional(),
  replication: z.boolean().optional(),
  bypassrls: z.boolean().optional(),
  inherit: z.boolean().default(true),
  connectionLimit: z.int32().min(-1).default(-1),
  validUntil: z.iso.datetime({ offset: true }).optional(),
  inRoles: z.array(sqlText(63).min(1)).max(100).optional(),
  passwordSecret: reference.optional(),
  disablePassword: z.boolean().optional(),
};

const onePasswordRule = {
  rule: "!has(self.passwordSecret) || !has(self.disablePassword) || !self.disablePassword",
  message: "passwordSecret cannot go with disablePassword",
  holds: (role: { passwordSecret?: object; disablePassword?: boolean }) =>
    !(role.passwordSecret && role.disablePassword),
};

/** An entry of a Cluster's `managed.roles`. */
export const managedRole = withRules(z.strictObject(roleFields), onePasswordRule);

export const DatabaseRole = resource("postgresql.cnpg.io/v1", "DatabaseRole", {
  description: "A role in a PostgreSQL Cluster.",
  spec: withRules(
    z.strictObject({
      ...roleFields,
      name: immutable(roleName),
      cluster: immutable(reference),
      databaseRoleReclaimPolicy: reclaimPolicy,
      clientCertificate: z.strictObject({ enabled: z.boolean().default(true) }).optional(),
    }),
    onePasswordRule,
    {
      rule: "self.ensure != 'absent'",
      message: "ensure cannot be absent: set databaseRoleReclaimPolicy to delete, and delete the object",
      holds: (role) => role.ensure !== "absent",
    },
    {
      rule: "!has(self.clientCertificate) || !self.clientCertificate.enabled || (has(self.login) && self.login)",
      message: "clientCertificate needs login",
      holds: ({ clientCertificate, login = false }) => !clientCertificate?.enabled || login,
    },
  ),
  status: z.object({
    ...appliedStatus,
    secretResourceVersion: z.string(),
    clientCertificate: z.object({ expiration: z.string().optional(), message: z.string().optional() }),
  }),
  columns: appliedColumns,
  keepUnknownFields: true,
});
export type DatabaseRole = ObjectOf<typeof DatabaseRole>;

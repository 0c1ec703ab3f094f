import { z } from "zod";
import { withRules } from "../sdk/schema.ts";
import { objectName, reference } from "./cluster-fields.ts";
import { clusterNames } from "./cluster-names.ts";
import { managedRole } from "./database-role.ts";
import { namedList } from "./sql-fields.ts";

const hostName = z
  .string()
  .max(253)
  .regex(/^(\*\.)?[A-Za-z0-9_:][-A-Za-z0-9_.:]*$/, "expected a DNS name or an IP address");

const certificateFields = z.strictObject({
  serverCASecret: objectName.optional(),
  serverTLSSecret: objectName.optional(),
  clientCASecret: objectName.optional(),
  replicationTLSSecret: objectName.optional(),
  serverAltDNSNames: z.array(hostName).max(100).optional(),
});
type Certificates = z.output<typeof certificateFields>;

const needs = (field: keyof Certificates, other: keyof Certificates) => ({
  rule: `!has(self.${field}) || has(self.${other})`,
  message: `${field} needs ${other}`,
  holds: (given: Certificates) => !given[field] || given[other] !== undefined,
});

const certificates = withRules(
  certificateFields,
  needs("serverTLSSecret", "serverCASecret"),
  needs("replicationTLSSecret", "clientCASecret"),
  {
    rule: "!has(self.serverTLSSecret) || !has(self.serverAltDNSNames) || size(self.serverAltDNSNames) == 0",
    message: "serverAltDNSNames is for a generated certificate, and cannot go with serverTLSSecret",
    holds: ({ serverTLSSecret, serverAltDNSNames }) => !serverTLSSecret || !serverAltDNSNames?.length,
  },
);

/** Certificates and the superuser: fields of `spec`. */
export const accessFields = {
  certificates: certificates.optional(),
  enableSuperuserAccess: z.boolean().optional(),
  superuserSecret: reference.optional(),
};

/** Fields of `spec.managed`. */
export const managedAccessFields = { roles: namedList(managedRole, 500) };

const namesBy = z.record(z.string(), z.array(z.string()));

/** Fields of `status`. */
export const accessStatus = {
  certificates: z.object({ ...certificateFields.shape, expirations: z.record(z.string(), z.string()).optional() }),
  managedRolesStatus: z.object({
    byStatus: namesBy.optional(),
    cannotReconcile: namesBy.optional(),
    passwordStatus: z.record(z.string(), z.object({ resourceVersion: z.string() })).optional(),
  }),
};

type SecretField = Exclude<keyof Certificates, "serverAltDNSNames">;

/** The Secrets that hold a Cluster's certificates, whether the user's or generated. */
export function certificateSecrets(cluster: {
  readonly metadata: { readonly name: string };
  readonly spec: { readonly certificates?: Readonly<Pick<Certificates, SecretField>> };
}): Record<SecretField, string> {
  const [{ ca, server, replication }, given] = [clusterNames(cluster.metadata.name), cluster.spec.certificates];
  return {
    serverCASecret: given?.serverCASecret ?? ca,
    serverTLSSecret: given?.serverTLSSecret ?? server,
    clientCASecret: given?.clientCASecret ?? ca,
    replicationTLSSecret: given?.replicationTLSSecret ?? replication,
  };
}

/** The two roles whose passwords a Cluster generates unless it is given them: the owner and the superuser. */
import { randomBytes } from "node:crypto";
import type { Cluster } from "../../kinds/cluster.ts";
import { applicationOf } from "../../kinds/cluster-bootstrap.ts";
import { clusterNames } from "../../kinds/cluster-names.ts";
import { podLayout } from "../agent-environment.ts";

export const superuser = "postgres";
/** On a generated Secret. It changes in the same write as the password. */
export const rotatedAtAnnotation = "amarre.dev/password-rotated-at";

export interface Login {
  readonly role: string;
  readonly database: string;
  readonly secret: string;
  readonly generated: boolean;
}

export function ownerLogin(cluster: Cluster): Login {
  const { database, owner, secret } = applicationOf(cluster);
  return { role: owner, database, secret: secret?.name ?? clusterNames(cluster.metadata.name).app, generated: !secret };
}

export function superuserLogin({ metadata, spec }: Cluster): Login | undefined {
  if (!spec.enableSuperuserAccess) return undefined;
  const secret = spec.superuserSecret?.name ?? clusterNames(metadata.name).superuser;
  return { role: superuser, database: "*", secret, generated: !spec.superuserSecret };
}

export function newPassword(): string {
  return randomBytes(32).toString("hex");
}

export function loginFields({ metadata }: Cluster, login: Login, password: string): Record<string, string> {
  const { role, database } = login;
  const { port } = podLayout;
  const host = clusterNames(metadata.name).readWrite;
  const [user, secret, path] = [role, password, database].map(encodeURIComponent);
  const uri = (server: string): string => `postgresql://${user}:${secret}@${server}:${port}/${path}`;
  const jdbc = (server: string): string =>
    `jdbc:postgresql://${server}:${port}/${path}?password=${secret}&user=${user}`;
  const [near, full] = [`${host}.${metadata.namespace}`, `${host}.${metadata.namespace}.svc.cluster.local`];
  return {
    username: role,
    user: role,
    password,
    dbname: database,
    host,
    port: String(port),
    pgpass: `${[host, String(port), database, role, password].map((field) => field.replaceAll(/[\\:]/g, "\\$&")).join(":")}\n`,
    uri: uri(near),
    "jdbc-uri": jdbc(near),
    "fqdn-uri": uri(full),
    "fqdn-jdbc-uri": jdbc(full),
  };
}

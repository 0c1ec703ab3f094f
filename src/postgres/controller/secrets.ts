import { randomBytes } from "node:crypto";
import type { Cluster } from "../../kinds/cluster.ts";
import { applicationOf } from "../../kinds/cluster-bootstrap.ts";
import { clusterNames } from "../../kinds/cluster-names.ts";
import type { Secret } from "../../kube/generated/core.ts";
import type { DraftOf } from "../../kube/kind.ts";
import {
  type Credential,
  createAuthority,
  describeCertificate,
  isIssuedBy,
  issueCertificate,
} from "../../kube/x509.ts";
import { podLayout, replicationUser } from "../agent-environment.ts";
import { metadataFor } from "./objects.ts";

const dayMs = 86_400_000;
const renewEarlyMs = 7 * dayMs;
const certificateDays = 90;
const authorityDays = 3650;

type Draft = DraftOf<typeof Secret>;

export function secretNamesOf({ metadata, spec }: Cluster): string[] {
  const { ca, server, replication, app } = clusterNames(metadata.name);
  return [ca, server, replication, ...(applicationOf({ spec }).secret ? [] : [app])];
}

/** The Secrets of a Cluster that are missing, out of date or about to expire, as they should be. */
export async function secretsToWrite(
  cluster: Cluster,
  existing: (name: string) => Secret | undefined,
  now: Date,
): Promise<Draft[]> {
  const { name, namespace = "" } = cluster.metadata;
  const names = clusterNames(name);
  const drafts: Draft[] = [];
  const write = (secret: string, type: string, fields: Readonly<Record<string, string>>): void => {
    const data = Object.entries(fields).map(([key, text]) => [key, Buffer.from(text).toString("base64")]);
    drafts.push({ metadata: metadataFor(cluster, secret), type, data: Object.fromEntries(data) });
  };

  let authority = usable(existing(names.ca), "ca", now);
  if (!authority) {
    authority = await createAuthority({ commonName: name, organisations: [namespace], lifetimeDays: authorityDays });
    write(names.ca, "Opaque", { "ca.crt": authority.cert, "ca.key": authority.key });
  }
  const hosts = [names.readWrite, names.readOnly, names.read].flatMap((service) =>
    ["", `.${namespace}`, `.${namespace}.svc`, `.${namespace}.svc.cluster.local`].map((suffix) => service + suffix),
  );
  const requests = {
    [names.server]: { commonName: names.readWrite, usage: "server", hosts },
    [names.replication]: { commonName: replicationUser, usage: "client" },
  } as const;
  for (const [secret, request] of Object.entries(requests)) {
    if (usable(existing(secret), "tls", now, authority)) continue;
    const { cert, key } = await issueCertificate(authority, { ...request, lifetimeDays: certificateDays });
    write(secret, "kubernetes.io/tls", { "tls.crt": cert, "tls.key": key });
  }

  if (!applicationOf(cluster).secret) {
    const app = existing(names.app);
    const fields = applicationFields(cluster, textOf(app, "password") || randomBytes(32).toString("hex"));
    const stale = Object.entries(fields).some(([key, text]) => textOf(app, key) !== text);
    if (stale) write(names.app, "kubernetes.io/basic-auth", fields);
  }
  return drafts;
}

function applicationFields({ metadata, spec }: Cluster, password: string): Record<string, string> {
  const { database, owner } = applicationOf({ spec });
  const { port } = podLayout;
  const host = clusterNames(metadata.name).readWrite;
  const [user, secret, path] = [owner, password, database].map(encodeURIComponent);
  const uri = (server: string): string => `postgresql://${user}:${secret}@${server}:${port}/${path}`;
  const jdbc = (server: string): string =>
    `jdbc:postgresql://${server}:${port}/${path}?password=${secret}&user=${user}`;
  const [near, full] = [`${host}.${metadata.namespace}`, `${host}.${metadata.namespace}.svc.cluster.local`];
  return {
    username: owner,
    user: owner,
    password,
    dbname: database,
    host,
    port: String(port),
    pgpass: `${[host, String(port), database, owner, password].map((field) => field.replaceAll(/[\\:]/g, "\\$&")).join(":")}\n`,
    uri: uri(near),
    "jdbc-uri": jdbc(near),
    "fqdn-uri": uri(full),
    "fqdn-jdbc-uri": jdbc(full),
  };
}

function usable(secret: Secret | undefined, stem: string, now: Date, issuer?: Credential): Credential | undefined {
  const [cert, key] = [textOf(secret, `${stem}.crt`), textOf(secret, `${stem}.key`)];
  if (!cert || !key) return undefined;
  try {
    const fresh = describeCertificate(cert).notAfter.getTime() - now.getTime() > renewEarlyMs;
    return fresh && (!issuer || isIssuedBy(cert, issuer.cert)) ? { cert, key } : undefined;
  } catch {
    // A certificate that cannot be read is replaced like one that has expired.
    return undefined;
  }
}

function textOf(secret: Secret | undefined, key: string): string {
  return Buffer.from(secret?.data?.[key] ?? "", "base64").toString();
}

import type { Cluster } from "../../kinds/cluster.ts";
import { certificateSecrets } from "../../kinds/cluster-access.ts";
import type { Pooler } from "../../kinds/pooler.ts";
import { type Issuer, keepCertificate, serverHosts } from "../access/certificates.ts";
import { poolerNames, poolerUser } from "./contract.ts";
import { type PoolerSecrets, secretKeys } from "./objects.ts";

/** The Secrets that `keepPoolerSecrets` reads. */
export function secretsRead({ metadata, spec: { pgbouncer } }: Pooler, cluster: Cluster): string[] {
  const { clientTls, serverTls } = poolerNames(metadata.name);
  const { serverCASecret, serverTLSSecret, clientCASecret } = certificateSecrets(cluster);
  const given = [pgbouncer.clientCASecret, pgbouncer.serverCASecret, pgbouncer.authQuerySecret].flatMap(
    (one) => one?.name ?? [],
  );
  return [
    ...[serverCASecret, serverTLSSecret, clientCASecret, ...given],
    pgbouncer.clientTLSSecret?.name ?? clientTls,
    pgbouncer.serverTLSSecret?.name ?? pgbouncer.authQuerySecret?.name ?? serverTls,
  ];
}

/** Issues the certificates that the user does not bring, and checks that each Secret holds what the pods need. */
export async function keepPoolerSecrets(
  { metadata, spec }: Pooler,
  cluster: Cluster,
  issuer: Issuer,
): Promise<PoolerSecrets> {
  const [names, ofCluster, given] = [poolerNames(metadata.name), certificateSecrets(cluster), spec.pgbouncer];
  const holds = (name: string, key: string): boolean => Boolean(issuer.secrets.get(name)?.data?.[key]);
  const chosen = {
    "client-ca": given.clientCASecret?.name ?? ofCluster.clientCASecret,
    "server-ca": given.serverCASecret?.name ?? ofCluster.serverCASecret,
    "client-tls":
      given.clientTLSSecret?.name ??
      (cluster.spec.certificates?.serverTLSSecret ? ofCluster.serverTLSSecret : names.clientTls),
    "server-tls": given.serverTLSSecret?.name ?? (given.authQuerySecret ? undefined : names.serverTls),
    auth: given.authQuerySecret?.name,
  };
  if (!given.clientTLSSecret && chosen["client-tls"] === names.clientTls) {
    const own = ["", ".svc", ".svc.cluster.local"].map((suffix) => `${metadata.name}.${metadata.namespace}${suffix}`);
    // The Cluster's names too, which is where CloudNativePG's users list those of a Pooler's load balancer.
    const hosts = [...new Set([metadata.name, ...own, ...serverHosts(cluster)])];
    await keepCertificate(
      names.clientTls,
      ofCluster.serverCASecret,
      { commonName: metadata.name, usage: "server", hosts },
      issuer,
    );
  }
  if (!given.serverTLSSecret && !given.authQuerySecret) {
    await keepCertificate(
      names.serverTls,
      ofCluster.clientCASecret,
      { commonName: poolerUser, usage: "client" },
      issuer,
    );
  }
  for (const folder of ["client-ca", "server-ca", "client-tls", "server-tls", "auth"] as const) {
    const name = chosen[folder];
    if (!name) continue;
    if (!issuer.secrets.get(name)) throw new Error(`the Secret ${name} does not exist`);
    const login = holds(name, "username") ? ["username", "password"] : ["tls.crt", "tls.key"];
    const missing = (folder === "auth" ? login : secretKeys[folder]).find((key) => !holds(name, key));
    if (missing) throw new Error(`the Secret ${name} has no ${missing}`);
  }
  return chosen;
}

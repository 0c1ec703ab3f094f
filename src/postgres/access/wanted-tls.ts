import type { Cluster } from "../../kinds/cluster.ts";
import { certificateSecrets } from "../../kinds/cluster-access.ts";
import { clusterNames } from "../../kinds/cluster-names.ts";
import type { Secret } from "../../kube/generated/core.ts";
import { type Issuer, keepCertificates, serverHosts } from "./certificates.ts";
import type { Tls } from "./declaration.ts";
import { checkTls, expiryOf } from "./trust.ts";

export interface WantedTls {
  readonly tls: Tls;
  /** By the name of the Secret. */
  readonly expirations: Readonly<Record<string, Date>>;
}

/** Reading certificates is most of a reconcile's work, and each change to a pod brings one. An entry goes with its key. */
const checked = new WeakMap<Secret, { readonly inputs: string; readonly wanted: WantedTls }>();

/** The certificates that a Cluster should run on: up to date, and proven to work together. */
export async function wantedTls(cluster: Cluster, issuer: Issuer): Promise<WantedTls> {
  const [{ secrets, now }, names] = [issuer, certificateSecrets(cluster)];
  const inputsNow = (): string => {
    const versions = Object.values(names).map((name) => secrets.get(name)?.metadata.resourceVersion);
    const hour = Math.floor(now.getTime() / 3_600_000);
    return JSON.stringify([cluster.spec.certificates, serverHosts(cluster), versions, hour]);
  };
  const declaration = secrets.get(clusterNames(cluster.metadata.name).agent);
  const known = declaration && checked.get(declaration);
  if (known?.inputs === inputsNow()) return known.wanted;

  const tls = await keepCertificates(cluster, issuer);
  await checkTls(tls, {
    server: `the certificate in the Secret ${names.serverTLSSecret}, with the CA in ${names.serverCASecret}`,
    client: `the certificate in the Secret ${names.replicationTLSSecret}, with the CA in ${names.clientCASecret}`,
  });
  // One Secret may hold a certificate and its CA. The certificate is the one to watch, so it comes last.
  const expirations = {
    [names.serverCASecret]: expiryOf(tls.serverCa),
    [names.clientCASecret]: expiryOf(tls.clientCa),
    [names.serverTLSSecret]: expiryOf(tls.serverCert),
    [names.replicationTLSSecret]: expiryOf(tls.clientCert),
  };
  if (declaration) checked.set(declaration, { inputs: inputsNow(), wanted: { tls, expirations } });
  return { tls, expirations };
}

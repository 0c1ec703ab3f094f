import { X509Certificate } from "node:crypto";
import { readFile } from "node:fs/promises";
import { createSecureContext } from "node:tls";
import { unlessMissing } from "../../../kube/files.ts";
import type { ServerCertificate } from "../../metrics/endpoint.ts";
import type { CredentialFolder } from "../contract.ts";

export interface PoolerCredentials {
  readonly clientTls: ServerCertificate;
  readonly clientCa: string;
  readonly serverTls: ServerCertificate | undefined;
  readonly serverCa: string;
  /** Who looks up the clients' verifiers. */
  readonly user: string;
  readonly password: string | undefined;
}

/** Reads the mounted Secrets. It fails on a key and a certificate that do not match, as amid the kubelet's update. */
export async function readPoolerCredentials(root: string): Promise<PoolerCredentials> {
  const read = (folder: CredentialFolder, file: string) => unlessMissing(readFile(`${root}/${folder}/${file}`, "utf8"));
  async function pair(folder: CredentialFolder): Promise<ServerCertificate | undefined> {
    const [cert, key] = [await read(folder, "tls.crt"), await read(folder, "tls.key")];
    if (!cert || !key) return undefined;
    createSecureContext({ cert, key });
    return { cert, key };
  }
  const [clientTls, authTls] = [await pair("client-tls"), await pair("auth")];
  const [clientCa, serverCa] = [await read("client-ca", "ca.crt"), await read("server-ca", "ca.crt")];
  if (!clientTls || !clientCa || !serverCa) throw new Error("one of its Secrets lacks tls.crt, tls.key or ca.crt");
  const serverTls = (await pair("server-tls")) ?? authTls;
  const user = (await read("auth", "username")) ?? commonNameOf(authTls ?? serverTls);
  if (!user) throw new Error("authQuerySecret holds neither a username nor a certificate with a common name");
  return { clientTls, clientCa, serverTls, serverCa, user, password: await read("auth", "password") };
}

function commonNameOf(pair: ServerCertificate | undefined): string | undefined {
  return pair && /^CN=(.*)$/m.exec(new X509Certificate(pair.cert).subject)?.[1];
}

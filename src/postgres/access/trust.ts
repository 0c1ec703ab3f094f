/** How a Cluster's instances move from one set of certificates to another without ever distrusting each other. */
import { createPrivateKey, X509Certificate } from "node:crypto";
import { duplexPair } from "node:stream";
import { connect, createSecureContext, createServer, type TLSSocket } from "node:tls";
import { messageOf } from "../../kube/errors.ts";
import { replicationUser } from "../agent-environment.ts";
import type { Tls } from "./declaration.ts";

/**
 * One step from `current` towards `wanted`: trust the new CAs beside the old, show the new certificates, and only then
 * drop the old CAs. `inUse` says that every running instance has taken up `current`.
 */
export function nextTls(current: Tls | undefined, wanted: Tls, inUse: boolean): Tls {
  if (!current) return wanted;
  const trust = {
    serverCa: joined(current.serverCa, wanted.serverCa),
    clientCa: joined(current.clientCa, wanted.clientCa),
  };
  if (trust.serverCa !== current.serverCa || trust.clientCa !== current.clientCa) return { ...current, ...trust };
  if (!inUse) return current;
  const shown = current.serverCert === wanted.serverCert && current.clientCert === wanted.clientCert;
  return shown ? wanted : { ...wanted, ...trust };
}

function joined(held: string, more: string): string {
  const missing = certificatesIn(more).filter((certificate) => !certificatesIn(held).includes(certificate));
  return missing.length === 0 ? held : [...missing, held].join("\n");
}

export function certificatesIn(text: string): string[] {
  return text.match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g) ?? [];
}

/** Of the first certificate in the text. */
export function expiryOf(text: string): Date {
  return new Date(new X509Certificate(text).validTo);
}

/** Tries the certificates in a handshake with each other, in memory. `sources` names them in the error. */
export async function checkTls(tls: Tls, sources: { readonly server: string; readonly client: string }): Promise<void> {
  const sides = {
    server: { ca: tls.clientCa, cert: tls.serverCert, key: tls.serverKey },
    client: { ca: tls.serverCa, cert: tls.clientCert, key: tls.clientKey },
  };
  const fault = (side: keyof typeof sides, why: unknown): Error => new Error(`${sources[side]}: ${messageOf(why)}`);
  for (const side of ["server", "client"] as const) {
    try {
      createSecureContext(sides[side]);
      // PostgreSQL refuses to start on a key of another type than its certificate's, which OpenSSL lets pass here.
      if (!new X509Certificate(sides[side].cert).checkPrivateKey(createPrivateKey(sides[side].key))) {
        throw new Error("the key does not belong to the certificate");
      }
    } catch (error) {
      throw fault(side, error);
    }
  }
  const [near, far] = duplexPair();
  const server = createServer({ ...sides.server, requestCert: true, rejectUnauthorized: false });
  try {
    const accepted = await new Promise<TLSSocket>((resolve, reject) => {
      server.on("secureConnection", resolve).on("tlsClientError", (error) => reject(fault("client", error)));
      server.emit("connection", far);
      connect({ ...sides.client, socket: near, checkServerIdentity: () => undefined }).on("error", (error) =>
        reject(fault("server", error)),
      );
    });
    if (!accepted.authorized) throw fault("client", accepted.authorizationError);
    if (accepted.getPeerCertificate().subject?.CN !== replicationUser) {
      throw fault("client", `its common name must be ${replicationUser}`);
    }
  } finally {
    near.destroy();
    far.destroy();
  }
}

/** Certificate authorities and the certificates that they issue: ECDSA P-256, PEM in and out. */
import "reflect-metadata";
import { createPrivateKey, createPublicKey, randomBytes, type webcrypto, X509Certificate } from "node:crypto";
import { isIP } from "node:net";
import * as x509 from "@peculiar/x509";
import { messageOf } from "./errors.ts";

/** A certificate and its private key, both PEM text. */
export interface Credential {
  readonly cert: string;
  readonly key: string;
}

export interface Subject {
  /** Kubernetes and PostgreSQL read it as the user's name. */
  readonly commonName: string;
  /** Kubernetes reads them as the user's groups. */
  readonly organisations?: readonly string[];
  readonly lifetimeDays: number;
  /** When the lifetime starts. Defaults to the present. */
  readonly now?: Date;
}

type Lifetime = Pick<Subject, "lifetimeDays" | "now">;

export interface CertificateRequest extends Subject {
  readonly usage: "server" | "client" | "both";
  /** DNS names and IP addresses. */
  readonly hosts?: readonly string[];
}

const algorithm = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" } as const;
const dayMs = 86_400_000;
/** A peer whose clock is behind must still accept a new certificate. */
const clockSkewMs = 5 * 60_000;
const { serverAuth, clientAuth } = x509.ExtendedKeyUsage;
const usages = { server: [serverAuth], client: [clientAuth], both: [serverAuth, clientAuth] };

export async function createAuthority(subject: Subject): Promise<Credential> {
  const keys = await generateKeys();
  return { cert: await selfSigned(nameOf(subject), keys, subject), key: await exportKey(keys.privateKey) };
}

/** The name and the key stay, so either certificate vouches for all that the authority has issued or will. */
export async function renewAuthority(authority: Credential, lifetime: Lifetime): Promise<Credential> {
  const { issuer, signingKey } = await readAuthority(authority);
  const keys = { privateKey: signingKey, publicKey: await issuer.publicKey.export() };
  return { cert: await selfSigned(issuer.subjectName, keys, lifetime), key: authority.key };
}

async function selfSigned(name: x509.Name, keys: webcrypto.CryptoKeyPair, lifetime: Lifetime): Promise<string> {
  const { cRLSign, digitalSignature, keyCertSign } = x509.KeyUsageFlags;
  const cert = await x509.X509CertificateGenerator.createSelfSigned({
    ...validity(lifetime),
    name,
    keys,
    signingAlgorithm: { name: keys.privateKey.algorithm.name, hash: "SHA-256" },
    extensions: [
      new x509.BasicConstraintsExtension(true, undefined, true),
      new x509.KeyUsagesExtension(keyCertSign | cRLSign | digitalSignature, true),
      await x509.SubjectKeyIdentifierExtension.create(keys.publicKey),
    ],
  });
  return `${cert.toString("pem")}\n`;
}

/** The authority may be someone else's, with an RSA or ECDSA key in any PEM form. */
export async function issueCertificate(authority: Credential, request: CertificateRequest): Promise<Credential> {
  const [{ issuer, signingKey }, keys] = await Promise.all([readAuthority(authority), generateKeys()]);
  const names = (request.hosts ?? []).map(
    (value): x509.JsonGeneralName => ({ type: isIP(value) ? "ip" : "dns", value }),
  );
  const issuerKeyId = issuer.getExtension(x509.SubjectKeyIdentifierExtension)?.keyId;
  const cert = await x509.X509CertificateGenerator.create({
    ...validity(request),
    subject: nameOf(request),
    issuer: issuer.subjectName,
    publicKey: keys.publicKey,
    signingKey,
    signingAlgorithm: { name: signingKey.algorithm.name, hash: "SHA-256" },
    extensions: [
      new x509.BasicConstraintsExtension(false, undefined, true),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.digitalSignature, true),
      new x509.ExtendedKeyUsageExtension(usages[request.usage]),
      ...(issuerKeyId ? [new x509.AuthorityKeyIdentifierExtension(issuerKeyId)] : []),
      ...(names.length > 0 ? [new x509.SubjectAlternativeNameExtension(names)] : []),
    ],
  });
  return { cert: `${cert.toString("pem")}\n`, key: await exportKey(keys.privateKey) };
}

/** What decides whether a certificate is due for renewal. */
export function describeCertificate(cert: string): { notBefore: Date; notAfter: Date; hosts: string[] } {
  const parsed = new x509.X509Certificate(cert);
  const names = parsed.getExtension(x509.SubjectAlternativeNameExtension)?.names.items ?? [];
  return { notBefore: parsed.notBefore, notAfter: parsed.notAfter, hosts: names.map(({ value }) => value) };
}

export function isIssuedBy(cert: string, authorityCert: string): boolean {
  return new X509Certificate(cert).verify(createPublicKey(authorityCert));
}

async function readAuthority({ cert, key }: Credential) {
  try {
    const [parsed, privateKey] = [new X509Certificate(cert), createPrivateKey(key)];
    if (!parsed.ca) throw new Error("its certificate is not a CA's");
    if (!parsed.checkPrivateKey(privateKey)) throw new Error("its key does not belong to its certificate");
    const jwk = privateKey.export({ format: "jwk" });
    const kind =
      jwk.kty === "RSA" ? { name: "RSASSA-PKCS1-v1_5", hash: "SHA-256" } : { name: "ECDSA", namedCurve: jwk.crv };
    const signingKey = await crypto.subtle.importKey("jwk", jwk, kind, false, ["sign"]);
    return { issuer: new x509.X509Certificate(parsed.toString()), signingKey };
  } catch (error) {
    throw new Error(`the certificate authority cannot sign: ${messageOf(error)}`, { cause: error });
  }
}

function generateKeys(): Promise<webcrypto.CryptoKeyPair> {
  return crypto.subtle.generateKey(algorithm, true, ["sign", "verify"]);
}

async function exportKey(key: webcrypto.CryptoKey): Promise<string> {
  return `${x509.PemConverter.encode(await crypto.subtle.exportKey("pkcs8", key), "PRIVATE KEY")}\n`;
}

/** Typed values, because the library reads quotes, backslashes and a leading `#` in plain ones as syntax. */
function nameOf({ commonName, organisations = [] }: Subject): x509.Name {
  return new x509.Name([
    ...organisations.map((utf8String) => ({ O: [{ utf8String }] })),
    { CN: [{ utf8String: commonName }] },
  ]);
}

function validity({ lifetimeDays, now = new Date() }: Lifetime) {
  if (!(lifetimeDays > 0)) throw new Error(`a certificate's lifetime must be positive, not ${lifetimeDays} days`);
  return {
    // The leading byte keeps the number positive and its encoding minimal.
    serialNumber: `01${randomBytes(16).toString("hex")}`,
    notBefore: new Date(now.getTime() - clockSkewMs),
    notAfter: new Date(now.getTime() + lifetimeDays * dayMs),
  };
}

/**
 * The certificates that an operator's replicas share. Each has an authority of its own, whose key is thrown away. A
 * renewal is one write: the API server trusts the newcomer at once, and replicas serve it only an hour later.
 */
import { X509Certificate } from "node:crypto";
import { isIP } from "node:net";
import { z } from "zod";

const dayMs = 86_400_000;
const lifetimeDays = 365;
const renewBeforeMs = 120 * dayMs;
const settleMs = 3_600_000;
const mostKept = 3;

/** The Secret's key. It names the version of the format. */
export const certificatesKey = "certificates.v1.json";

const Stored = z.array(z.object({ ca: z.string(), cert: z.string(), key: z.string() }));
export type Certificate = z.output<typeof Stored>[number];

/** Oldest first. What cannot be read counts as none, since a certificate is cheap to replace. */
export function decodeCertificates(encoded: string | undefined): Certificate[] {
  try {
    const certificates = Stored.parse(JSON.parse(atob(encoded ?? "")));
    for (const { ca, cert } of certificates) new X509Certificate(cert).checkIssued(new X509Certificate(ca));
    return certificates;
  } catch {
    return [];
  }
}

export const encodeCertificates = (certificates: readonly Certificate[]): string => btoa(JSON.stringify(certificates));

export const bundleOf = (certificates: readonly Certificate[]): string =>
  btoa(certificates.map(({ ca }) => ca).join(""));

const expiryMs = ({ cert }: Certificate): number => Date.parse(new X509Certificate(cert).validTo);

function usable(certificates: readonly Certificate[], host: string, now: Date): Certificate[] {
  return certificates.filter((certificate) => {
    const parsed = new X509Certificate(certificate.cert);
    return expiryMs(certificate) > now.getTime() && (isIP(host) ? parsed.checkIP(host) : parsed.checkHost(host));
  });
}

/** The list with a new certificate, if one is due. */
export async function renewed(
  certificates: readonly Certificate[],
  host: string,
  now: Date,
): Promise<Certificate[] | undefined> {
  if (usable(certificates, host, now).some((each) => expiryMs(each) - now.getTime() > renewBeforeMs)) return undefined;
  // Loaded only now: the library is large, and needed twice a year.
  const { createAuthority, issueCertificate } = await import("../../kube/x509.ts");
  const authority = await createAuthority({ commonName: `webhook authority ${now.toISOString()}`, lifetimeDays, now });
  const request = { commonName: "webhooks", usage: "server", hosts: [host], lifetimeDays, now } as const;
  const issued = { ca: authority.cert, ...(await issueCertificate(authority, request)) };
  return [...certificates.filter((each) => expiryMs(each) > now.getTime()), issued].slice(-mostKept);
}

/** The newest that every API server has had time to trust; failing that, the oldest. */
export function servedOf(certificates: readonly Certificate[], host: string, now: Date): Certificate | undefined {
  const candidates = usable(certificates, host, now);
  const isSettled = ({ cert }: Certificate) =>
    now.getTime() - Date.parse(new X509Certificate(cert).validFrom) > settleMs;
  return candidates.findLast(isSettled) ?? candidates[0];
}

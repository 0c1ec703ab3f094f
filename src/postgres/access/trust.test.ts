import { describe, expect, it } from "vitest";
import { createAuthority, issueCertificate, renewAuthority } from "../../kube/x509.ts";
import { foreignCertificate } from "./access.fixture.ts";
import type { Tls } from "./declaration.ts";
import { checkTls, expiryOf, nextTls } from "./trust.ts";

const sources = { server: "the server's", client: "the client's" };

async function someTls(): Promise<Tls> {
  const [server, client] = [
    await foreignCertificate("db", "server"),
    await foreignCertificate("streaming_replica", "client"),
  ];
  return {
    version: 1,
    serverCa: server["ca.crt"],
    serverCert: server["tls.crt"],
    serverKey: server["tls.key"],
    clientCa: client["ca.crt"],
    clientCert: client["tls.crt"],
    clientKey: client["tls.key"],
  };
}

/** An instance on `caller` reaches one on `callee`. */
const meet = (caller: Tls, callee: Tls) =>
  checkTls(
    { ...callee, serverCa: caller.serverCa, clientCert: caller.clientCert, clientKey: caller.clientKey },
    sources,
  );

describe("a change of CA", () => {
  it("goes in steps that each get on with the one before, and ends with the old CA distrusted", async () => {
    const [old, wanted] = [await someTls(), await someTls()];
    await expect(meet(old, wanted)).rejects.toThrow();
    let current = old;
    for (const _ of [1, 2, 3]) {
      const next = nextTls(current, wanted, true);
      await Promise.all([meet(current, next), meet(next, current)]);
      current = next;
    }
    expect(current).toEqual(wanted);
  });

  it("waits for an instance that has yet to trust the new one", async () => {
    const [old, wanted] = [await someTls(), await someTls()];
    const widened = nextTls(old, wanted, false);
    expect(widened.serverCert).toBe(old.serverCert);
    expect(nextTls(widened, wanted, false)).toEqual(widened);
  });
});

it("a renewed CA and its old certificate each vouch for what the other issued", async () => {
  const old = await createAuthority({ commonName: "ca", lifetimeDays: 10 });
  const renewed = await renewAuthority(old, { lifetimeDays: 100 });
  expect(expiryOf(renewed.cert) > expiryOf(old.cert)).toBe(true);
  for (const [issuer, trusted] of [
    [old, renewed],
    [renewed, old],
  ] as const) {
    const { cert, key } = await issueCertificate(issuer, { commonName: "db", usage: "server", lifetimeDays: 5 });
    await checkTls({ ...(await someTls()), serverCa: trusted.cert, serverCert: cert, serverKey: key }, sources);
  }
});

it("certificates that would not work are refused, naming the one at fault", async () => {
  const [tls, other] = [await someTls(), await someTls()];
  const now = new Date(Date.now() - 2 * 86_400_000);
  const authority = await createAuthority({ commonName: "ca", lifetimeDays: 10, now });
  const expired = await issueCertificate(authority, { commonName: "db", usage: "server", lifetimeDays: 1, now });
  const cases: [Partial<Tls>, RegExp][] = [
    [{ serverCa: other.serverCa }, /^the server's: /],
    [{ clientCa: other.clientCa }, /^the client's: /],
    [{ serverKey: other.serverKey }, /^the server's: .*key/],
    [{ clientKey: "" }, /^the client's: /],
    [{ serverCa: authority.cert, serverCert: expired.cert, serverKey: expired.key }, /^the server's: .*expired/],
    [{ clientCa: tls.serverCa, clientCert: tls.serverCert, clientKey: tls.serverKey }, /^the client's: .*PURPOSE/],
  ];
  for (const [change, error] of cases) await expect(checkTls({ ...tls, ...change }, sources)).rejects.toThrow(error);
});

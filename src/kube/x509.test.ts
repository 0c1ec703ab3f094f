import { X509Certificate } from "node:crypto";
import { once } from "node:events";
import type { AddressInfo } from "node:net";
import { connect, createServer } from "node:tls";
import { expect, onTestFinished, test } from "vitest";
import { createAuthority, describeCertificate, isIssuedBy, issueCertificate } from "./x509.ts";

const authority = await createAuthority({ commonName: "test-ca", lifetimeDays: 10 });
const client = { commonName: "ada", usage: "client", lifetimeDays: 1 } as const;

test("a server and a client verify each other, and the server learns the client's name and groups", async () => {
  const serving = await issueCertificate(authority, { ...client, usage: "server", hosts: ["127.0.0.1"] });
  const server = createServer({ ...serving, ca: authority.cert, requestCert: true }).listen(0, "127.0.0.1");
  onTestFinished(() => void server.close());
  await once(server, "listening");
  const socket = connect({
    ...(await issueCertificate(authority, { ...client, organisations: ["a", "b"] })),
    ca: authority.cert,
    host: "127.0.0.1",
    port: (server.address() as AddressInfo).port,
  });
  const [[accepted]] = await Promise.all([once(server, "secureConnection"), once(socket, "secureConnect")]);
  expect({ ...accepted.getPeerCertificate().subject }).toEqual({ CN: "ada", O: ["a", "b"] });
  socket.end();
});

test.each(['#00, O=admins+"x"\\', "é"])("the name %s stays text", async (commonName) => {
  const { cert } = await issueCertificate(authority, { ...client, commonName });
  expect({ ...new X509Certificate(cert).toLegacyObject().subject }).toEqual({ CN: commonName });
});

test("a certificate tells its lifetime, hosts and issuer", async () => {
  const hosts = ["db.example", "*.db.example", "10.0.0.1", "::1"];
  const { cert } = await issueCertificate(authority, { ...client, hosts, now: new Date("2030-01-01T00:00:00Z") });
  expect(describeCertificate(cert)).toEqual({
    notBefore: new Date("2029-12-31T23:55:00Z"),
    notAfter: new Date("2030-01-02T00:00:00Z"),
    hosts,
  });
  const namesake = await createAuthority({ commonName: "test-ca", lifetimeDays: 1 });
  expect([isIssuedBy(cert, authority.cert), isIssuedBy(cert, namesake.cert)]).toEqual([true, false]);
});

test("an authority that cannot sign is refused with the reason", async () => {
  const leaf = await issueCertificate(authority, client);
  await expect(issueCertificate(leaf, client)).rejects.toThrow("not a CA's");
  await expect(issueCertificate({ ...authority, key: leaf.key }, client)).rejects.toThrow("does not belong");
  await expect(issueCertificate({ cert: "", key: "" }, client)).rejects.toThrow("cannot sign");
});

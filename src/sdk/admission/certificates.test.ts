import { expect, test } from "vitest";
import { isIssuedBy } from "../../kube/x509.ts";
import { decodeCertificates, encodeCertificates, renewed, servedOf } from "./certificates.ts";

const host = "sites-webhooks.default.svc";
const day = (days) => new Date(Date.UTC(2030, 0, 1) + days * 86_400_000);

test("a renewed certificate is trusted before it is served, and the old one stays trusted", async () => {
  const first = await renewed([], host, day(0));
  expect(servedOf(first, host, day(0))).toBe(first[0]);
  expect(await renewed(first, host, day(240))).toBeUndefined();

  const both = await renewed(first, host, day(250));
  expect(both.map(({ cert, ca }) => isIssuedBy(cert, ca))).toEqual([true, true]);
  expect(servedOf(both, host, day(250.01))).toBe(first[0]);
  expect(servedOf(both, host, day(250.1))).toBe(both[1]);
  expect(await renewed(both, host, day(251))).toBeUndefined();
  expect((await renewed(both, host, day(500)))[0]).toBe(both[1]);
});

test("an expired certificate, or one for another name, is replaced at once", async () => {
  const first = await renewed([], host, day(0));
  const late = await renewed(first, host, day(400));
  expect([late.length, servedOf(late, host, day(400))]).toEqual([1, late[0]]);
  const direct = await renewed(first, "127.0.0.1", day(1));
  expect([servedOf(direct, host, day(2)), servedOf(direct, "127.0.0.1", day(1))]).toEqual(direct);
});

test("what cannot be read counts as no certificate", async () => {
  const first = await renewed([], host, day(0));
  expect(decodeCertificates(encodeCertificates(first))).toEqual(first);
  for (const stored of [undefined, "!", btoa("{}"), encodeCertificates([{ ...first[0], cert: "cut short" }])])
    expect(decodeCertificates(stored)).toEqual([]);
});

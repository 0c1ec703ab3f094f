import { expect, test } from "vitest";
import { deadlineOf, lastGraceSeconds, owedAStop } from "./deadline.ts";

const at = (seconds) => new Date(seconds * 1000).toISOString();
const deleted = ({ terminationGracePeriod, noticeSeconds }) => ({
  metadata: { deletionTimestamp: at(0) },
  spec: { terminationGracePeriod },
  status: noticeSeconds === undefined ? {} : { removal: { deadline: at(noticeSeconds) } },
});
const graceAt = (seconds, claim, terminationGracePeriodSeconds) =>
  lastGraceSeconds({ spec: { terminationGracePeriodSeconds } }, deadlineOf(deleted(claim)), seconds * 1000);

test("the earlier of a notice and the terminationGracePeriod is the deadline, and without either there is none", () => {
  expect(deadlineOf(deleted({}))).toBeUndefined();
  expect(deadlineOf(deleted({ terminationGracePeriod: "1m", noticeSeconds: 120 })).atMs).toBe(60_000);
  expect(deadlineOf(deleted({ terminationGracePeriod: "1h", noticeSeconds: 120 })).atMs).toBe(120_000);
});

test("a pod is deleted its own grace period before the deadline, and never with a grace of zero", () => {
  const claim = { terminationGracePeriod: "10m" };
  expect([539, 540, 599.5].map((seconds) => graceAt(seconds, claim, 60))).toEqual([undefined, 60, 1]);
  expect(graceAt(0, claim, 3600)).toBe(600);
});

test("half of a short notice is kept for the replacement to start", () => {
  expect([14, 15].map((seconds) => graceAt(seconds, { noticeSeconds: 30 }, 30))).toEqual([undefined, 15]);
});

test.each([
  ["was never told to stop", {}, true],
  ["was told late, and has time left", { deletionTimestamp: at(1020), deletionGracePeriodSeconds: 30 }, true],
  ["was told late, and has had its time", { deletionTimestamp: at(1000), deletionGracePeriodSeconds: 10 }, false],
  ["was told in time", { deletionTimestamp: at(1020), deletionGracePeriodSeconds: 590 }, false],
  ["gave itself longer than the period", { deletionTimestamp: at(9000), deletionGracePeriodSeconds: 8010 }, false],
  ["came after the taint", { creationTimestamp: at(995) }, false],
])("past the deadline, a pod that %s", (_, metadata, isOwed) => {
  const pods = [{ metadata: { creationTimestamp: at(0), ...metadata } }];
  const deadline = deadlineOf(deleted({ terminationGracePeriod: "10m" }));
  expect(owedAStop(pods, deadline, 990_000, 1_000_000)).toEqual(isOwed ? pods : []);
});

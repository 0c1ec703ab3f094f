import fc from "fast-check";
import { expect, it } from "vitest";
import { isOn, isWhole, reachFrom } from "./reach.ts";
import { chooseBackup } from "./recovery-plan.ts";
import { expired, windowOf } from "./retention.ts";
import { belongs, forksIn, segmentName, segmentOf } from "./wal-names.ts";

const segmentBytes = 2 ** 24;
const at = (segment: number) => BigInt(Math.round(segment * segmentBytes));
/** Its clock runs a second for each segment. */
const backup = (begin: number, timeline = 1) => ({
  id: `b${begin}`,
  timeline,
  beginLsn: at(begin),
  endLsn: at(begin + 1.5),
  endMicros: BigInt(begin + 2) * 1_000_000n,
});
/** Timeline 3 left timeline 1 in segment 20. */
const lineage = { timeline: 3, forks: forksIn("1\t0/14800000\tno recovery target specified\n") };
const wal = (...runs: [number, number, number][]) => ({
  lineage,
  segmentBytes,
  runs: runs.map(([timeline, first, last]) => ({ timeline, first, last })),
});
const whole = wal([1, 1, 25], [3, 20, 40]);
const ids = (backups) => backups.map(({ id }) => id);

it("names segments across the 4 GiB boundary, whatever their size", () => {
  expect(segmentName({ timeline: 10, number: 256 }, segmentBytes)).toBe("0000000A0000000100000000");
  expect(segmentOf("000000010000000100000001", 2 ** 26)).toEqual({ timeline: 1, number: 65 });
});

it("archives no segment that a promotion cut short, nor an abandoned timeline's history", () => {
  const names = [
    "000000010000000000000013",
    "000000010000000000000014",
    "000000010000000000000014.partial",
    "00000002.history",
    "000000030000000000000014",
  ];
  expect(names.map((name) => belongs(name, lineage, segmentBytes))).toEqual([true, false, true, false, true]);
});

it("follows the WAL onto the new timeline, and takes the old one's later segments for nothing", () => {
  expect(reachFrom(at(2), whole)).toMatchObject({ missingName: "000000030000000000000029", isHole: false });
  expect(reachFrom(at(2), wal([1, 1, 25]))).toMatchObject({ missingName: "000000030000000000000014", isHole: false });
  expect(reachFrom(at(2), wal([1, 1, 17], [3, 20, 40]))).toMatchObject({
    missingName: "000000010000000000000012",
    isHole: true,
  });
});

it("keeps the newest backup from before the window, and an older one if that is off the lineage or lacks its WAL", () => {
  const backups = [backup(2), backup(10), backup(22), backup(30, 3)];
  expect(ids(expired(backups, whole, 28_000_000n))).toEqual(["b2"]);
  expect(ids(expired(backups, wal([1, 1, 10], [1, 12, 25], [3, 20, 40]), 28_000_000n))).toEqual([]);
  expect(ids(expired(backups, whole, 99_000_000n))).toEqual(["b2", "b10", "b22"]);
  expect(ids(expired(backups, whole, 1n))).toEqual([]);
});

it("never expires the backup that a moment in the window would be recovered from", () => {
  const starts = fc.uniqueArray(fc.integer({ min: 1, max: 38 }), { minLength: 1 });
  const property = fc.property(
    starts,
    fc.integer({ min: 2, max: 39 }),
    fc.nat(45),
    fc.nat(45),
    (begins, hole, start, later) => {
      const backups = begins.sort((a, b) => a - b).map((begin) => backup(begin, begin < 20 || begin % 5 === 0 ? 1 : 3));
      const held = wal(
        [1, 1, Math.min(25, hole - 1)],
        [1, hole + 1, 25],
        [3, 20, hole - 1],
        [3, Math.max(20, hole + 1), 40],
      );
      const gone = expired(backups, held, BigInt(start) * 1_000_000n);
      const usable = backups.filter((each) => isOn(lineage, each) && isWhole(each, held));
      expect(gone).not.toContain(usable.findLast(({ endMicros }) => endMicros <= BigInt(start + later) * 1_000_000n));
    },
  );
  fc.assert(property, { seed: 1, numRuns: 500 });
});

it("counts the window from after a hole, and reports the hole only while no backup follows it", () => {
  const holed = wal([1, 1, 6], [1, 8, 25], [3, 20, 40]);
  expect(windowOf([backup(2)], holed)).toEqual({ fromMicros: undefined, hole: "000000010000000000000007" });
  expect(windowOf([backup(2), backup(10)], holed)).toEqual({ fromMicros: 12_000_000n, hole: undefined });
  expect(windowOf([backup(2)], holed, 7)).toEqual({ fromMicros: 4_000_000n, hole: undefined });
});

it("recovers from the newest backup before the target, and to a name from the oldest", () => {
  const chosen = (target) =>
    chooseBackup([backup(2), backup(10), backup(22), backup(30, 3)], whole, target, "there").id;
  expect([chosen({}), chosen({ targetTime: "1970-01-01 00:00:29" }), chosen({ targetLSN: "0/5000000" })]).toEqual([
    "b30",
    "b10",
    "b2",
  ]);
  expect([chosen({ targetName: "mark" }), chosen({ backupID: "b10" })]).toEqual(["b2", "b10"]);
  expect(() => chosen({ targetTime: "1970-01-01 00:00:01" })).toThrow(
    "the oldest backup in there ended at 1970-01-01T00:00:04.000000Z",
  );
});

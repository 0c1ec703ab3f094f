import { afterAll, beforeAll, expect, test } from "vitest";
import { Oracle } from "./scheduler-oracle.fixture.ts";

/** Has the real scheduler judge `count` batches of ten random clusters. */
export function judgeByScheduler(firstSeed: number, count: number): void {
  let oracle: Oracle;
  beforeAll(async () => {
    oracle = await Oracle.start();
  });
  afterAll(() => oracle?.stop());

  const batches = Array.from({ length: count }, (_, batch) => ({ first: firstSeed + 10 * batch }));

  test.for(batches)(
    "the scheduler agrees with the plans for ten random clusters from seed $first",
    async ({ first }) => {
      const total = { accepted: 0, rejected: 0 };
      for (let seed = first; seed < first + 10; seed++) {
        const { accepted, rejected } = await oracle.judge(seed);
        total.accepted += accepted;
        total.rejected += rejected;
      }
      console.log(`${total.accepted} placements accepted and ${total.rejected} pods rejected, as planned`);
      expect(total.accepted).toBeGreaterThan(0);
      expect(total.rejected).toBeGreaterThan(0);
    },
  );
}

import { setTimeout as sleep } from "node:timers/promises";
import { messageOf } from "../../kube/errors.ts";
import type { AgentEnvironment } from "../agent-environment.ts";
import { hold } from "../pooler/contract.ts";
import { log } from "./log.ts";
import { withSession } from "./session.ts";

const longestDrainMs = 5000;

/** Has the Poolers make their clients wait, and gives open transactions a bounded time to end. It never fails. */
export async function holdPoolers(env: AgentEnvironment): Promise<void> {
  const deadline = performance.now() + longestDrainMs;
  await withSession(env, { timeoutMs: 1000 }, async (session) => {
    const sql = `SELECT FROM pg_stat_activity WHERE application_name = '${hold.watching}'`;
    for (let round = 0; (await session.query(sql)).rowCount; round++) {
      if (performance.now() > deadline) throw new Error(`one has not drained in ${longestDrainMs / 1000} s`);
      // Again now and then, for a pod that has only just logged in.
      if (round % 50 === 0) await session.query(`NOTIFY ${hold.channel}`);
      await sleep(5);
    }
  }).catch((error: unknown) => log("warn", `it stops without waiting for its Poolers: ${messageOf(error)}`));
}

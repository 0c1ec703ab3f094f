import { once } from "node:events";
import { Worker } from "node:worker_threads";
import type { PlanOptions } from "../../planner/options.ts";
import type { Plan } from "../../planner/result.ts";
import type { Snapshot } from "../../planner/snapshot.ts";

/** Without options, it provisions. */
export type Planner = (snapshot: Snapshot, signal: AbortSignal, options?: PlanOptions) => Promise<Plan>;

const keepIdleMs = 60_000;

/** Plans in a thread, one snapshot at a time, so that no plan delays the Lease's renewal or a watch. */
export function plannerThread(bundle: URL): Planner {
  let worker: Worker | undefined;
  let idle: NodeJS.Timeout | undefined;
  const end = (): void => {
    void worker?.terminate();
    worker = undefined;
  };
  return async (snapshot, signal, options = { mode: "provision" }) => {
    clearTimeout(idle);
    worker ??= new Worker(bundle);
    worker.postMessage({ snapshot, options });
    try {
      const [result] = await once(worker, "message", { signal });
      worker.unref();
      idle = setTimeout(end, keepIdleMs).unref();
      return result;
    } catch (error) {
      end();
      throw error;
    }
  };
}

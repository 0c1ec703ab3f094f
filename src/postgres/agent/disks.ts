import { statfs } from "node:fs/promises";
import { dirname } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { messageOf } from "../../kube/errors.ts";
import type { AgentEnvironment } from "../agent-environment.ts";
import { warner } from "./log.ts";
import type { Publisher } from "./publisher.ts";

export interface Usage {
  readonly atMs: number;
  readonly totalBytes: number;
  readonly freeBytes: number;
}

const everyMs = 1000;
const samplesKept = 10;
/** Time for the operator, the storage system and the kubelet to grow a volume. */
const leadMs = 120_000;

/** Over 80% full, or over half full and filling so fast that it has to grow now. It stays so down to 70%. */
export function isTight(samples: readonly Usage[], wasTight: boolean): boolean {
  const [first, last] = [samples[0], samples.at(-1)];
  if (!first || !last) return false;
  const bytesPerMs = (first.freeBytes - last.freeBytes) / Math.max(everyMs, last.atMs - first.atMs);
  const freeShare = last.freeBytes / last.totalBytes;
  return freeShare < (wasTight ? 0.3 : 0.2) || (freeShare < 0.5 && last.freeBytes < bytesPerMs * leadMs);
}

/** Tells the operator of volumes that are short of room. It writes nothing on them, so it works when they are full. */
export async function watchDisks(env: AgentEnvironment, publisher: Publisher): Promise<never> {
  const folders = { storage: env.volumeFolder, ...(env.walFolder && { walStorage: dirname(env.walFolder) }) };
  const [history, warn] = [new Map<string, Usage[]>(), warner()];
  let tight: Record<string, number> = {};
  for (; ; await sleep(everyMs)) {
    const now: typeof tight = {};
    for (const [field, folder] of Object.entries(folders)) {
      try {
        const { blocks, bavail, bsize } = await statfs(folder);
        const usage = { atMs: performance.now(), totalBytes: blocks * bsize, freeBytes: bavail * bsize };
        const earlier = (history.get(field) ?? []).filter(({ totalBytes }) => totalBytes === usage.totalBytes);
        history.set(field, [...earlier, usage].slice(-samplesKept));
        if (isTight([...earlier, usage], tight[field] === usage.totalBytes)) now[field] = usage.totalBytes;
      } catch (error) {
        warn(`cannot measure ${folder}: ${messageOf(error)}`);
      }
    }
    tight = now;
    publisher.note({ tight: Object.keys(tight).length > 0 ? tight : undefined });
  }
}

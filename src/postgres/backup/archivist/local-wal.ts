import { readdir, readFile } from "node:fs/promises";
import { unlessMissing } from "../../../kube/files.ts";
import { newestTimeline } from "../../agent/timelines.ts";
import type { Lineage } from "../../protocol/position.ts";
import { forksIn, historyName, isWalFile } from "../archive/wal-names.ts";

/** The past of the newest timeline that this instance has heard of. */
export async function localLineage(dataFolder: string): Promise<Lineage> {
  const timeline = await newestTimeline(dataFolder);
  const history = timeline > 1 ? await readFile(`${dataFolder}/pg_wal/${historyName(timeline)}`, "utf8") : "";
  return { timeline, forks: forksIn(history) };
}

/** The files that PostgreSQL keeps until they are archived, oldest first. */
export async function readyFiles(dataFolder: string): Promise<string[]> {
  const statuses = (await unlessMissing(readdir(`${dataFolder}/pg_wal/archive_status`))) ?? [];
  const names = statuses.filter((name) => name.endsWith(".ready")).map((name) => name.slice(0, -".ready".length));
  return names.filter(isWalFile).sort();
}

import { createWriteStream, watch } from "node:fs";
import { mkdir, readFile, rename, rm } from "node:fs/promises";
import { dirname } from "node:path";
import { pipeline } from "node:stream/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { messageOf } from "../../../kube/errors.ts";
import { unlessMissing } from "../../../kube/files.ts";
import { Bell } from "../../agent/bell.ts";
import { replaceFile } from "../../agent/files.ts";
import type { AgentEnvironment } from "../../agent-environment.ts";
import { contentOf, Unusable } from "../archive/compression.ts";
import { fileFault, findWal, type System } from "../archive/wal-files.ts";
import { isSegment, isWalFile, segmentName, segmentOf } from "../archive/wal-names.ts";
import { fatalStatus, mailbox } from "../mailbox.ts";
import type { Access } from "../store/bucket.ts";
import { folderFor } from "./stores.ts";

export interface Fetching extends System {
  readonly access: Access;
  /** A standby asks again by itself. Any other recovery would take a failure for the end of WAL, and be promoted. */
  readonly follows: boolean;
}

/** A standby asks twice a second, and each request to a store is billed. */
const absenceMs = 2000;
const mostAhead = 8;

/** Answers PostgreSQL's `restore_command`, and fetches the next segments while it replays one. */
export class Fetcher {
  fault: string | undefined;
  readonly #duty: Fetching;
  readonly #signal: AbortSignal;
  readonly #requests: string;
  /** On the file system of `pg_wal`, so that handing a file over copies nothing. */
  readonly #spool: string;
  readonly #ahead = new Map<string, Promise<boolean>>();
  readonly #absentAt = new Map<string, number>();

  constructor({ runFolder, walFolder, volumeFolder }: AgentEnvironment, duty: Fetching, signal: AbortSignal) {
    [this.#duty, this.#signal, this.#requests] = [duty, signal, mailbox(runFolder).requests];
    this.#spool = `${walFolder ? dirname(walFolder) : volumeFolder}/wal-spool`;
  }

  async run(): Promise<void> {
    const [bell, ask] = [new Bell(), `${this.#requests}/ask`];
    await rm(this.#spool, { recursive: true, force: true });
    watch(this.#requests, { signal: this.#signal }, bell.ring).on("error", bell.ring);
    while (!this.#signal.aborted) {
      const [, asker, name = ""] = /^(\d+) (\S+)\n$/.exec((await unlessMissing(readFile(ask, "utf8"))) ?? "") ?? [];
      const answer = asker && (await this.#answer(name));
      // The question stays until it is answered, so that the next fetcher can take it over.
      if (answer && !this.#signal.aborted) {
        if ((await readFile(ask, "utf8")).startsWith(`${asker} `)) await rm(ask);
        await replaceFile(`${this.#requests}/${asker}`, `${answer}\n`);
      }
      await bell.sleep(500);
    }
    await Promise.all(this.#ahead.values());
    await rm(this.#spool, { recursive: true, force: true });
  }

  async #answer(name: string): Promise<string | undefined> {
    if (!isWalFile(name) || performance.now() - (this.#absentAt.get(name) ?? -Infinity) < absenceMs) return "1";
    try {
      const found = (await this.#ahead.get(name)) || (await this.#fetch(name));
      this.#ahead.delete(name);
      this.fault = undefined;
      if (found && isSegment(name)) await this.#fetchAfter(name);
      if (!found) this.#noteAbsence(name);
      return found ? `0 ${this.#spool}/${name}` : "1";
    } catch (error) {
      if (this.#signal.aborted) return undefined;
      this.fault = messageOf(error);
      this.#noteAbsence(name);
      if (this.#duty.follows) return `1 ${this.fault}`;
      if (error instanceof Unusable) return `${fatalStatus} ${this.fault}`;
      await sleep(2000);
      return undefined;
    }
  }

  #noteAbsence(name: string): void {
    if (this.#absentAt.size > 100) this.#absentAt.clear();
    if (this.#duty.follows) this.#absentAt.set(name, performance.now());
  }

  async #fetchAfter(name: string): Promise<void> {
    const { access, segmentBytes } = this.#duty;
    const { timeline, number } = segmentOf(name, segmentBytes);
    const next = Array.from({ length: Math.min(access.spec.wal?.maxParallel ?? 2, mostAhead) }, (_, index) =>
      segmentName({ timeline, number: number + index + 1 }, segmentBytes),
    );
    for (const [stale, fetching] of this.#ahead) {
      if (next.includes(stale)) continue;
      this.#ahead.delete(stale);
      if (await fetching) await rm(`${this.#spool}/${stale}`);
    }
    for (const later of next.filter((each) => !this.#ahead.has(each))) {
      // One that fails is fetched again when it is asked for, and reported then.
      this.#ahead.set(
        later,
        this.#fetch(later).catch(() => false),
      );
    }
  }

  async #fetch(name: string): Promise<boolean> {
    const [folder, signal] = [await folderFor(this.#duty.access), this.#signal];
    // After a failover, this may be all that the archive has of the old timeline's last commits.
    const takesPartial = isSegment(name) && !this.#duty.follows;
    const entry =
      (await findWal(folder, name, signal)) ?? (takesPartial && (await findWal(folder, `${name}.partial`, signal)));
    if (!entry) return false;
    const path = `${this.#spool}/${name}`;
    await mkdir(this.#spool, { recursive: true, mode: 0o700 });
    await pipeline(
      contentOf(folder, entry, signal),
      createWriteStream(`${path}.new`, { mode: 0o600, highWaterMark: 2 ** 20 }),
    );
    const fault = await fileFault(name, `${path}.new`, this.#duty);
    if (fault) throw new Unusable(`${folder.address}/${entry.key} ${fault}`);
    await rename(`${path}.new`, path);
    return true;
  }
}

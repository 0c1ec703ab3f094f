import { setTimeout as sleep } from "node:timers/promises";
import type pg from "pg";
import { messageOf } from "../kube/errors.ts";

export const ledgerTable = "CREATE TABLE IF NOT EXISTS ledger (id bigint PRIMARY KEY)";

/** Times are from `Date.now()`. */
export interface Acknowledgement {
  readonly id: number;
  readonly at: number;
}

export interface Failure {
  readonly error: string;
  readonly at: number;
}

/** What clients were told of their writes. */
export class Receipts {
  readonly acknowledged: Acknowledgement[] = [];
  /** Each connection or statement that failed or timed out. */
  readonly failures: Failure[] = [];

  note(outcome: Acknowledgement | Failure): void {
    if ("id" in outcome) this.acknowledged.push(outcome);
    else this.failures.push(outcome);
  }

  /** The longest time between two acknowledged writes, from the last one before `since`. */
  longestGapMs(since = 0): number {
    const gaps = this.acknowledged.map(({ at }, index) =>
      at < since ? 0 : at - (this.acknowledged[index - 1]?.at ?? at),
    );
    return gaps.reduce((longest, gap) => Math.max(longest, gap), 0);
  }

  /** When the longest gap began and ended, counted from `since`, and when each kind of failure was last seen. */
  describeGap(since: number): string {
    const gapMs = this.longestGapMs(since);
    const { acknowledged, failures } = this;
    const end = acknowledged.find(({ at }, index) => at >= since && at - (acknowledged[index - 1]?.at ?? at) === gapMs);
    const endMs = (end?.at ?? since) - since;
    const lastSeen = new Map(failures.filter(({ at }) => at >= since).map(({ error, at }) => [error, at - since]));
    const errors = [...lastSeen].map(([error, ms]) => `\n  until ${ms} ms: ${error}`);
    return `no write from ${endMs - gapMs} to ${endMs} ms${errors.join("")}`;
  }

  /** The acknowledged rows that are not among `present`. */
  missingFrom(present: readonly unknown[], acknowledged: readonly Acknowledgement[] = this.acknowledged): number[] {
    const ids = new Set(present.map(Number));
    return acknowledged.map(({ id }) => id).filter((id) => !ids.has(id));
  }
}

/** Clients that keep inserting numbered rows. */
export class Ledger extends Receipts {
  readonly #writers: Promise<void>[];
  #next: number;
  #running = true;

  /** `connect` should give clients that time out, since a commit that waits for a standby never fails by itself. */
  constructor(connect: () => Promise<pg.Client>, writers = 2, firstId = 1) {
    super();
    this.#next = firstId;
    this.#writers = Array.from({ length: writers }, () => this.#write(connect));
  }

  async stop(): Promise<void> {
    this.#running = false;
    await Promise.all(this.#writers);
  }

  async #write(connect: () => Promise<pg.Client>): Promise<void> {
    const fail = (error: unknown): undefined => void this.note({ error: messageOf(error), at: Date.now() });
    while (this.#running) {
      const client = await connect().catch(fail);
      while (client && this.#running) {
        const id = this.#next++;
        if (!(await client.query("INSERT INTO ledger VALUES ($1)", [id]).catch(fail))) break;
        this.note({ id, at: Date.now() });
        await sleep(20);
      }
      client?.connection.stream.destroy();
      await sleep(20);
    }
  }
}

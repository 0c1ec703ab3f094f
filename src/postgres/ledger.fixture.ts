import { setTimeout as sleep } from "node:timers/promises";
import type pg from "pg";

export const ledgerTable = "CREATE TABLE IF NOT EXISTS ledger (id bigint PRIMARY KEY)";

/** Clients that keep inserting numbered rows, and remember which were acknowledged, and when. */
export class Ledger {
  readonly acknowledged: { readonly id: number; readonly at: number }[] = [];
  readonly #writers: Promise<void>[];
  #next = 1;
  #running = true;

  /** `connect` should give clients that time out, since a commit that waits for a standby never fails by itself. */
  constructor(connect: () => Promise<pg.Client>, writers = 2) {
    this.#writers = Array.from({ length: writers }, () => this.#write(connect));
  }

  /** The longest time without an acknowledged write, from the last one before `since`. */
  longestGapMs(since: number): number {
    const gaps = this.acknowledged.map(({ at }, index) =>
      at < since ? 0 : at - (this.acknowledged[index - 1]?.at ?? at),
    );
    return gaps.reduce((longest, gap) => Math.max(longest, gap), 0);
  }

  /** The acknowledged rows that are not among `present`. */
  missingFrom(present: readonly unknown[]): number[] {
    const ids = new Set(present.map(Number));
    return this.acknowledged.map(({ id }) => id).filter((id) => !ids.has(id));
  }

  async stop(): Promise<void> {
    this.#running = false;
    await Promise.all(this.#writers);
  }

  async #write(connect: () => Promise<pg.Client>): Promise<void> {
    while (this.#running) {
      const client = await connect().catch(() => undefined);
      while (client && this.#running) {
        const id = this.#next++;
        if (!(await client.query("INSERT INTO ledger VALUES ($1)", [id]).catch(() => undefined))) break;
        this.acknowledged.push({ id, at: Date.now() });
        await sleep(20);
      }
      client?.connection.stream.destroy();
      await sleep(20);
    }
  }
}

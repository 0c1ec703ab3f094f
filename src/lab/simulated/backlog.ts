export interface BacklogOptions {
  readonly workers: number;
  readonly signal: AbortSignal;
  readonly onError: (error: unknown) => void;
  /** May return the milliseconds after which the key is due again. */
  work(key: string): Promise<number | undefined>;
}

const retryMs = 1_000;

/** Keys that need work, taken in order. A key waits once however often it is added, and has one worker at most. */
export class Backlog {
  readonly #options: BacklogOptions;
  readonly #waiting = new Set<string>();
  readonly #busy = new Set<string>();
  readonly #timers = new Map<string, NodeJS.Timeout>();

  constructor(options: BacklogOptions) {
    this.#options = options;
  }

  add(key: string): void {
    this.#waiting.add(key);
    this.#dispatch();
  }

  #dispatch(): void {
    const { workers, signal } = this.#options;
    for (const key of this.#waiting) {
      if (signal.aborted || this.#busy.size >= workers) return;
      if (this.#busy.has(key)) continue;
      this.#waiting.delete(key);
      this.#busy.add(key);
      void this.#run(key);
    }
  }

  async #run(key: string): Promise<void> {
    const { work, signal, onError } = this.#options;
    clearTimeout(this.#timers.get(key));
    this.#timers.delete(key);
    const againMs = await work(key).catch((error: unknown) => {
      if (!signal.aborted) onError(error);
      return retryMs;
    });
    if (againMs !== undefined) this.#timers.set(key, setTimeout(() => this.add(key), againMs).unref());
    this.#busy.delete(key);
    this.#dispatch();
  }
}

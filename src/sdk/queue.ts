const firstRetryMs = 50;
const longestRetryMs = 60_000;
/** A longer delay overflows `setTimeout`, which then fires at once. */
const longestTimerMs = 2 ** 31 - 1;

/** Runs `work` for each key that is added: once however often it was added, and never twice at the same time. */
export class Queue {
  readonly #work: (key: string) => Promise<void>;
  readonly #concurrency: number;
  readonly #waiting = new Set<string>();
  readonly #running = new Map<string, Promise<void>>();
  /** Keys that were added while they ran. */
  readonly #dirty = new Set<string>();
  readonly #timers = new Map<string, { readonly dueMs: number; readonly timer: NodeJS.Timeout }>();
  readonly #failures = new Map<string, number>();
  #open = false;

  /** When `work` rejects, its key comes back after a delay that doubles with each failure in a row. */
  constructor(work: (key: string) => Promise<void>, concurrency: number) {
    this.#work = work;
    this.#concurrency = concurrency;
  }

  get depth(): number {
    return this.#waiting.size + this.#dirty.size;
  }

  /** Of several delays for one key, the one that ends first counts. */
  add(key: string, delayMs = 0): void {
    if (delayMs > 0) {
      this.#schedule(key, Math.min(delayMs, longestTimerMs));
      return;
    }
    (this.#running.has(key) ? this.#dirty : this.#waiting).add(key);
    queueMicrotask(() => this.#dispatch());
  }

  start(): void {
    this.#open = true;
    this.#dispatch();
  }

  /** Starts nothing more, and waits for what is running. */
  async stop(): Promise<void> {
    this.#open = false;
    await Promise.all(this.#running.values());
    for (const key of this.#timers.keys()) this.#cancel(key);
  }

  #schedule(key: string, delayMs: number): void {
    const dueMs = performance.now() + delayMs;
    if ((this.#timers.get(key)?.dueMs ?? Number.POSITIVE_INFINITY) <= dueMs) return;
    this.#cancel(key);
    const timer = setTimeout(() => {
      this.#timers.delete(key);
      this.add(key);
    }, delayMs);
    this.#timers.set(key, { dueMs, timer: timer.unref() });
  }

  #cancel(key: string): void {
    clearTimeout(this.#timers.get(key)?.timer);
    this.#timers.delete(key);
  }

  #dispatch(): void {
    for (const key of this.#waiting) {
      if (!this.#open || this.#running.size >= this.#concurrency) return;
      this.#waiting.delete(key);
      this.#cancel(key);
      this.#running.set(key, this.#run(key));
    }
  }

  async #run(key: string): Promise<void> {
    // Work that never waits for I/O would otherwise starve timers, the Lease's among them.
    await new Promise((resolve) => setImmediate(resolve));
    try {
      await this.#work(key);
      this.#failures.delete(key);
    } catch {
      const failures = this.#failures.get(key) ?? 0;
      this.#failures.set(key, failures + 1);
      this.add(key, Math.min(firstRetryMs * 2 ** failures, longestRetryMs) * (1 + Math.random() / 10));
    }
    this.#running.delete(key);
    if (this.#dirty.delete(key)) this.#waiting.add(key);
    this.#dispatch();
  }
}

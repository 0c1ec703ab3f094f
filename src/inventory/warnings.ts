const shownPerTopic = 5;

/** Collects warnings. A slip that a chart repeats a thousand times is shown a few times and then counted. */
export class Warnings {
  readonly #messages: string[] = [];
  readonly #counts = new Map<string, number>();

  /** `message` is called only if it will be shown, since finding a line takes a second parse. */
  add(topic: string, message: () => string = () => topic): void {
    const count = (this.#counts.get(topic) ?? 0) + 1;
    this.#counts.set(topic, count);
    if (count <= shownPerTopic) this.#messages.push(message());
  }

  list(): string[] {
    const more = [...this.#counts].filter(([, count]) => count > shownPerTopic);
    return [...new Set(this.#messages), ...more.map(([topic, count]) => `and ${count - shownPerTopic} more ${topic}`)];
  }
}

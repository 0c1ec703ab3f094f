/** Prometheus' text format. A client library would keep every series alive between scrapes, in the agent's memory. */

export type MetricType = "gauge" | "counter" | "histogram";
export type MetricLabels = Readonly<Record<string, string>>;

interface Family {
  readonly header: string;
  /** By series, since Prometheus refuses one that appears twice. */
  readonly values: Map<string, number>;
}

export class Exposition {
  readonly #families = new Map<string, Family>();
  #size = 0;

  /** The number of series. */
  get size(): number {
    return this.#size;
  }

  /** Gives the function that adds a series. `suffix` is for the parts of a histogram. */
  family(name: string, help: string, type: MetricType = "gauge") {
    return (value: number | boolean, labels: MetricLabels = {}, suffix = ""): void => {
      const family = this.#families.get(name) ?? {
        header: `# HELP ${name} ${escaped(help)}\n# TYPE ${name} ${type}\n`,
        values: new Map(),
      };
      const pairs = Object.entries(labels).map(([key, text]) => `${key}="${escaped(text).replaceAll('"', '\\"')}"`);
      const series = `${name}${suffix}${pairs.length > 0 ? `{${pairs.join(",")}}` : ""}`;
      if (!family.values.has(series)) this.#size++;
      family.values.set(series, Number(value));
      this.#families.set(name, family);
    };
  }

  toString(): string {
    const lines = [...this.#families.values()].flatMap(({ header, values }) => [
      header,
      ...[...values].map(
        ([series, value]) => `${series} ${String(value).replace(/^Inf/, "+Inf").replace("inity", "")}\n`,
      ),
    ]);
    return lines.join("");
  }
}

function escaped(text: string): string {
  return text.replaceAll("\\", "\\\\").replaceAll("\n", "\\n");
}

import type { Effort } from "./problem.ts";

export interface Column {
  readonly cost: number;
  readonly rows: readonly number[];
  readonly amounts: readonly number[];
}

const tolerance = 1e-7;

/**
 * Minimises the cost of columns that cover each row's demand, by the revised simplex method on a dense inverse.
 * Columns can be added between solves, and it counts its steps, which is why it is not a general solver's job.
 */
export class Simplex<C extends Column> {
  readonly duals: Float64Array;
  columns: C[] = [];
  readonly #size: number;
  readonly #effort: Effort;
  readonly #inverse: Float64Array;
  readonly #levels: Float64Array;
  readonly #direction: Float64Array;
  /** Absent where a row's surplus or its penalty is in the basis. */
  readonly #basis: (C | undefined)[];
  readonly #basicCosts: Float64Array;
  readonly #nonZero: Int32Array;

  /** A negative demand is a limit. Each unit of any other can be left uncovered at its row's penalty. */
  constructor(demands: readonly number[], penalties: readonly number[], effort: Effort) {
    const size = demands.length;
    this.#size = size;
    this.#effort = effort;
    this.#inverse = new Float64Array(size * size);
    this.#direction = new Float64Array(size);
    this.#nonZero = new Int32Array(size);
    this.#basis = demands.map(() => undefined);
    // Slightly uneven demands keep the method from stalling on ties.
    this.#levels = Float64Array.from(demands, (demand) => Math.abs(demand) + 1e-6 * (1 + effort.random(1000) / 1000));
    this.duals = Float64Array.from(demands, (demand, row) => (demand > 0 ? (penalties[row] ?? 0) : 0));
    this.#basicCosts = this.duals.slice();
    for (const [row, demand] of demands.entries()) this.#inverse[row * size + row] = demand > 0 ? 1 : -1;
  }

  get cost(): number {
    return this.#levels.reduce((sum, level, row) => sum + level * (this.#basicCosts[row] ?? 0), 0);
  }

  /** The columns in use, and how much of each. */
  solution(): { column: C; level: number }[] {
    return this.#basis.flatMap((column, row) => (column ? [{ column, level: this.#levels[row] ?? 0 }] : []));
  }

  worth({ rows, amounts }: Column): number {
    let sum = 0;
    for (let index = 0; index < rows.length; index++)
      sum += (this.duals[rows[index] ?? 0] ?? 0) * (amounts[index] ?? 0);
    return sum;
  }

  solve(): void {
    for (let pivots = 0; pivots < 20 * this.#size; ) {
      // Pricing every column costs as much as a pivot, so the best of one pass serve for several.
      const gains = this.columns.map((column) => ({ column, gain: this.worth(column) / column.cost - 1 }));
      const shortlist = gains
        .filter(({ gain }) => gain > tolerance)
        .sort((a, b) => b.gain - a.gain)
        .slice(0, 40)
        .map(({ column }) => column);
      this.#effort.spent += 4 * gains.length;
      const before = pivots;
      while (pivots - before < 12 && this.#pivotOnBest(shortlist)) pivots++;
      if (pivots === before) return;
    }
  }

  #pivotOnBest(shortlist: readonly C[]): boolean {
    let row = -1;
    for (let index = 0; index < this.#size; index++) {
      if ((this.duals[index] ?? 0) < (row < 0 ? -tolerance / 100 : (this.duals[row] ?? 0))) row = index;
    }
    if (row >= 0) return this.#enter({ cost: 0, rows: [row], amounts: [-1] }, undefined);
    let best: C | undefined;
    let bestGain = tolerance;
    for (const column of shortlist) {
      const gain = this.worth(column) / column.cost - 1;
      if (gain <= bestGain) continue;
      best = column;
      bestGain = gain;
    }
    return best !== undefined && this.#enter(best, best);
  }

  #enter(entering: Column, known: C | undefined): boolean {
    const [size, inverse, direction, levels] = [this.#size, this.#inverse, this.#direction, this.#levels];
    const { rows, amounts } = entering;
    let leaving = -1;
    let step = Infinity;
    for (let row = 0; row < size; row++) {
      let slope = 0;
      for (let index = 0; index < rows.length; index++)
        slope += (inverse[row * size + (rows[index] ?? 0)] ?? 0) * (amounts[index] ?? 0);
      direction[row] = slope;
      if (slope < tolerance || (levels[row] ?? 0) >= step * slope) continue;
      leaving = row;
      step = Math.max(0, levels[row] ?? 0) / slope;
    }
    if (leaving < 0) return false;
    const [reducedCost, pivot, base] = [entering.cost - this.worth(entering), direction[leaving] ?? 1, leaving * size];
    let filled = 0;
    for (let index = 0; index < size; index++) {
      const entry = (inverse[base + index] ?? 0) / pivot;
      inverse[base + index] = entry;
      if (Math.abs(entry) < 1e-13) continue;
      this.#nonZero[filled++] = index;
      this.duals[index] = (this.duals[index] ?? 0) + reducedCost * entry;
    }
    this.#eliminate(leaving, filled, step);
    levels[leaving] = step;
    this.#basis[leaving] = known;
    this.#basicCosts[leaving] = entering.cost;
    return true;
  }

  #eliminate(leaving: number, filled: number, step: number): void {
    const size = this.#size;
    const inverse = this.#inverse;
    const nonZero = this.#nonZero;
    const base = leaving * size;
    let touched = 0;
    for (let row = 0; row < size; row++) {
      const slope = this.#direction[row] ?? 0;
      if (row === leaving || Math.abs(slope) < 1e-13) continue;
      this.#levels[row] = (this.#levels[row] ?? 0) - step * slope;
      for (let position = 0, offset = row * size; position < filled; position++) {
        const index = nonZero[position] ?? 0;
        inverse[offset + index] = (inverse[offset + index] ?? 0) - slope * (inverse[base + index] ?? 0);
      }
      touched++;
    }
    this.#effort.spent += 3 * size + (touched * filled) / 8;
  }
}

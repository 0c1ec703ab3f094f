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
  /** For a surplus or a penalty in the basis, its row and sign. */
  readonly #units: ({ readonly row: number; readonly sign: 1 | -1 } | undefined)[];
  #floors: readonly number[] = [];
  #ceilings: readonly number[];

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
    this.#units = demands.map((demand, row) => ({ row, sign: demand > 0 ? 1 : -1 }));
    this.#ceilings = penalties;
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

  /** Keeps each row's dual within bounds, by paying the floor for a surplus and charging the ceiling for a shortfall. */
  confine(floors: readonly number[], ceilings: readonly number[]): void {
    const { duals } = this;
    const size = this.#size;
    this.#floors = floors;
    this.#ceilings = ceilings;
    duals.fill(0);
    for (let row = 0; row < size; row++) {
      const unit = this.#units[row];
      if (unit) this.#basicCosts[row] = this.#costOfUnit(unit.row, unit.sign);
      const cost = this.#basicCosts[row] ?? 0;
      for (let index = 0; index < size; index++) {
        duals[index] = (duals[index] ?? 0) + cost * (this.#inverse[row * size + index] ?? 0);
      }
    }
  }

  solve(): void {
    for (let pivots = 0; pivots < 20 * this.#size; ) {
      // Pricing every column costs as much as a pivot, so the best of one pass serve for several.
      const shortlist = this.#shortlist();
      const before = pivots;
      while (pivots - before < 10 && (this.#pivotOnUnit() || this.#pivotOnBest(shortlist))) pivots++;
      if (pivots === before) return;
    }
  }

  /** The best of each few columns, which is nearly as good as the best few and needs no sort. */
  #shortlist(): C[] {
    const { columns } = this;
    const stride = 1 + (columns.length >> 5);
    const shortlist: C[] = [];
    for (let start = 0; start < columns.length; start += stride) {
      const best = this.#bestOf(columns, start, Math.min(columns.length, start + stride));
      if (best) shortlist.push(best);
    }
    return shortlist;
  }

  #costOfUnit(row: number, sign: 1 | -1): number {
    return sign > 0 ? (this.#ceilings[row] ?? Infinity) : -(this.#floors[row] ?? 0);
  }

  #pivotOnUnit(): boolean {
    let row = -1;
    let worst = tolerance / 100;
    for (let index = 0; index < this.#size; index++) {
      const dual = this.duals[index] ?? 0;
      const breach = Math.max((this.#floors[index] ?? 0) - dual, dual - (this.#ceilings[index] ?? Infinity));
      if (breach <= worst) continue;
      row = index;
      worst = breach;
    }
    if (row < 0) return false;
    const sign = (this.duals[row] ?? 0) < (this.#floors[row] ?? 0) ? -1 : 1;
    const position = this.#enter({ cost: this.#costOfUnit(row, sign), rows: [row], amounts: [sign] });
    if (position >= 0) this.#units[position] = { row, sign };
    return position >= 0;
  }

  #pivotOnBest(shortlist: readonly C[]): boolean {
    const best = this.#bestOf(shortlist, 0, shortlist.length);
    const position = best ? this.#enter(best) : -1;
    if (position >= 0) this.#basis[position] = best;
    return position >= 0;
  }

  #bestOf(columns: readonly C[], start: number, end: number): C | undefined {
    let best: C | undefined;
    let bestGain = tolerance;
    for (let index = start; index < end; index++) {
      const column = columns[index];
      const gain = column ? this.worth(column) / column.cost - 1 : 0;
      if (gain <= bestGain) continue;
      best = column;
      bestGain = gain;
    }
    this.#effort.spent += 2 * (end - start);
    return best;
  }

  /** Returns its place in the basis, or -1. */
  #enter(entering: Column): number {
    const size = this.#size;
    const inverse = this.#inverse;
    const direction = this.#direction;
    const levels = this.#levels;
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
    if (leaving < 0) return -1;
    const reducedCost = entering.cost - this.worth(entering);
    const pivot = direction[leaving] ?? 1;
    const base = leaving * size;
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
    this.#basis[leaving] = undefined;
    this.#units[leaving] = undefined;
    this.#basicCosts[leaving] = entering.cost;
    return leaving;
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

import { repairAfterAnnotation, startTimeoutAnnotation } from "../../kinds/node-labels.ts";
import type { NodePool } from "../../kinds/node-pool.ts";

export interface Patience {
  readonly startTimeout: string;
  /** Undefined for never. */
  readonly repairAfter: string | undefined;
  /** Of each annotation that cannot be read. */
  readonly warnings: readonly string[];
}

const isDuration = (text: string): boolean => /^([0-9]{1,6}[smh]){1,3}$/.test(text) && /[1-9]/.test(text);

/** How long a pool waits for its nodes. A slip in an annotation never makes a node go sooner than by default. */
export function patienceOf(pool: NodePool | undefined): Patience {
  const { [startTimeoutAnnotation]: start = "15m", [repairAfterAnnotation]: repair = "10m" } =
    pool?.metadata.annotations ?? {};
  const warnings: string[] = [];
  if (!isDuration(start)) warnings.push(`${startTimeoutAnnotation} is not a duration such as 20m, so 15m applies.`);
  if (!isDuration(repair) && repair !== "Never")
    warnings.push(`${repairAfterAnnotation} is neither a duration such as 30m nor Never, so no node is repaired.`);
  return {
    startTimeout: isDuration(start) ? start : "15m",
    repairAfter: isDuration(repair) ? repair : undefined,
    warnings,
  };
}

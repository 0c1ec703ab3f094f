import { moveAnnotations, systemNamespace } from "../../kinds/node-move.ts";
import type { NodePool } from "../../kinds/node-pool.ts";
import { durationMs } from "../../kube/duration.ts";
import { Namespace } from "../../kube/generated/core.ts";
import type { Context, KubeObject } from "../../sdk/index.ts";

/** Amarre's own options for the moves of one pool. */
export interface Settings {
  /** What paused it, such as `NodePool/default`. */
  readonly pausedBy: string | undefined;
  readonly handoverTimeoutMs: number;
  readonly replacementTimeoutMs: number;
  /** Annotations that could not be read. Their defaults hold. */
  readonly faults: readonly string[];
}

export function settingsOf(pool: NodePool | undefined, system: Namespace | undefined): Settings {
  const faults: string[] = [];
  const timeout = (annotation: string, usual: string): number => {
    const text = pool?.metadata.annotations?.[annotation] ?? usual;
    if (/^(\d+[smh])+$/.test(text) && durationMs(text) > 0) return durationMs(text);
    faults.push(`metadata.annotations[${annotation}]: expected a duration such as 30m; ${usual} is used`);
    return durationMs(usual);
  };
  const isPaused = (object: KubeObject | undefined): boolean =>
    object?.metadata.annotations?.[moveAnnotations.paused] === "true";
  return {
    pausedBy: isPaused(system) ? "the cluster" : isPaused(pool) ? `NodePool/${pool?.metadata.name}` : undefined,
    handoverTimeoutMs: timeout(moveAnnotations.handoverTimeout, "2h"),
    replacementTimeoutMs: timeout(moveAnnotations.replacementTimeout, "10m"),
    faults,
  };
}

export function readSettings(pool: NodePool | undefined, { get }: Pick<Context<typeof Namespace>, "get">): Settings {
  return settingsOf(pool, get(Namespace, systemNamespace));
}

export function pauseMessage(pausedBy: string): string {
  return `voluntary disruption is paused for ${pausedBy}; \`amarre resume\` restarts it`;
}

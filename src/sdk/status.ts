import { isDeepStrictEqual } from "node:util";
import type { Condition } from "../kube/generated/meta.ts";
import { isRecord } from "../kube/kind.ts";
import type { Report } from "./controller.ts";

export interface AnyStatus {
  readonly conditions?: readonly Condition[];
}

/** The API server's limit on a condition's message. */
const longestMessage = 32_768;

/** The merge patch that a report asks of a status, or undefined when it changes nothing. */
export function statusPatch(
  current: AnyStatus,
  report: Report,
  generation: number | undefined,
  now: Date,
): object | undefined {
  const conditions = new Map(current.conditions?.map((condition) => [condition.type, condition]));
  for (const [type, update] of Object.entries(report.conditions ?? {})) {
    if (update === null) conditions.delete(type);
    if (!update) continue;
    const status = update.status === "Unknown" ? "Unknown" : update.status ? "True" : "False";
    const before = conditions.get(type);
    const lastTransitionTime = before?.status === status ? before.lastTransitionTime : timestamp(now);
    const message = (update.message ?? "").slice(0, longestMessage);
    conditions.set(type, {
      type,
      status,
      reason: update.reason,
      message,
      lastTransitionTime,
      observedGeneration: generation,
    });
  }
  const wanted = {
    ...current,
    ...report.status,
    conditions: conditions.size > 0 ? [...conditions.values()] : undefined,
  };
  const patch = difference(current, JSON.parse(JSON.stringify(wanted)));
  return Object.keys(patch).length > 0 ? patch : undefined;
}

/** A time as the API server writes it: whole seconds. */
export function timestamp(time: Date): string {
  return time.toISOString().replace(/\.\d+Z$/, "Z");
}

function difference(before: object, after: object): Record<string, unknown> {
  const [was, is] = [new Map(Object.entries(before)), new Map(Object.entries(after))];
  const changes = [...new Set([...was.keys(), ...is.keys()])]
    .filter((field) => !isDeepStrictEqual(was.get(field) ?? null, is.get(field) ?? null))
    .map((field) => {
      const [old, value] = [was.get(field), is.get(field) ?? null];
      return [field, isRecord(old) && isRecord(value) ? difference(old, value) : value];
    });
  return Object.fromEntries(changes);
}

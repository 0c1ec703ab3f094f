import { Cron } from "croner";
import { durationMs } from "../kube/duration.ts";
import { messageOf } from "../kube/errors.ts";

export interface Schedule {
  /** The first moment after this one. */
  readonly after: (moment: Date) => Date;
}

/** Reads CloudNativePG's schedules: six fields with seconds first, `@daily` and its like, or `@every 6h`. */
export function parseSchedule(text: string): Schedule {
  const [, timezone, pattern = ""] = /^\s*(?:(?:CRON_)?TZ=(\S+)\s+)?(.*?)\s*$/s.exec(text) ?? [];
  const fields = pattern.split(/\s+/);
  if (fields.length === 5) {
    throw new Error(`it has five fields, and needs six, with seconds first: for the same times, write "0 ${pattern}"`);
  }
  if (fields[0] === "@every") {
    const everyMs = durationMs(fields.slice(1).join(" "));
    if (everyMs < 1000) throw new Error("it must be at least a second");
    return { after: (moment) => new Date(moment.getTime() + everyMs) };
  }
  if (fields.length !== 6 && !/^@[a-z]+$/.test(pattern)) {
    throw new Error('it needs six fields, with seconds first, as in "0 30 2 * * *"');
  }
  const cron = new Cron(pattern.replaceAll("?", "*"), timezone ? { timezone } : { utcOffset: 0 });
  const after = (moment: Date): Date => {
    const next = cron.nextRun(moment);
    if (!next) throw new Error("it names no date");
    return next;
  };
  after(new Date(0));
  return { after };
}

export function scheduleFaults({ spec }: { readonly spec: { readonly schedule: string } }): string[] {
  try {
    parseSchedule(spec.schedule);
    return [];
  } catch (error) {
    return [`spec.schedule: ${messageOf(error).replace(/^Cron\w*: /, "")}`];
  }
}

/** The last moment of the schedule that lies after `since` and not after `now`. Several missed ones make one. */
export function dueMoment({ after }: Schedule, since: Date, now: Date): Date | undefined {
  if (after(since) > now) return undefined;
  // Walking from `since` could take a step for each second of a long pause.
  let from = since;
  for (let backMs = 1000; now.getTime() - backMs > since.getTime() && from === since; backMs *= 2) {
    const candidate = new Date(Math.floor((now.getTime() - backMs) / 1000) * 1000);
    if (after(candidate) <= now) from = candidate;
  }
  let due = after(from);
  while (after(due) <= now) due = after(due);
  return due;
}

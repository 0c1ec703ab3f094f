import { dueMoment, parseSchedule } from "../../../kinds/cron-schedule.ts";

interface Scheduled {
  readonly metadata: { readonly creationTimestamp: string };
  readonly spec: { readonly schedule: string; readonly immediate?: boolean | undefined };
}

export interface Turn {
  /** The moment whose run has yet to be made. It is the same for an operator that has forgotten making it. */
  readonly due: Date | undefined;
  readonly next: Date;
}

/** `last` is the moment of the last run. */
export function turnOf({ metadata, spec }: Scheduled, last: string | undefined, now: Date): Turn {
  const [schedule, since] = [parseSchedule(spec.schedule), new Date(last ?? metadata.creationTimestamp)];
  const due = spec.immediate && !last ? since : dueMoment(schedule, since, now);
  return { due, next: schedule.after(due ?? since) };
}

export function stampOf(moment: Date): string {
  return moment.toISOString().replaceAll(/\D/g, "").slice(0, 14);
}

/** A timer cannot be set for much longer than three weeks. */
export function waitFor(moment: Date, now: Date): number {
  return Math.min(Math.max(moment.getTime() - now.getTime(), 0), 86_400_000);
}

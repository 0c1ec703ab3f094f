import { Cron } from "croner";
import { durationMs } from "../../kube/duration.ts";
import { messageOf } from "../../kube/errors.ts";

/** On a Cluster: how long a generated password lasts, or a cron schedule in UTC. */
export const rotationAnnotation = "amarre.dev/password-rotation";

/** When a password that was made at `last` is due. Several missed dates make one rotation. */
export function nextRotation(schedule: string, last: Date): Date {
  try {
    const fields = schedule.trim().split(/\s+/).length;
    if (fields === 1) {
      if (durationMs(schedule) < 60_000) throw new Error("it is less than a minute");
      return new Date(last.getTime() + durationMs(schedule));
    }
    if (fields !== 5) throw new Error(`it has ${fields} fields`);
    const next = new Cron(schedule, { utcOffset: 0 }).nextRun(last);
    if (!next) throw new Error("it names no date");
    return next;
  } catch (error) {
    const forms = 'a duration such as 720h, or a five-field cron schedule such as "0 3 1 * *"';
    throw new Error(`the annotation ${rotationAnnotation} must be ${forms}: ${messageOf(error)}`);
  }
}

import { z } from "zod";
import { decode, instanceId, lsn } from "./wire.ts";

const heartbeat = z.object({
  version: z.literal(1),
  id: instanceId,
  epoch: z.int(),
  revision: z.int(),
  /** False when its PostgreSQL cannot start or has long stopped answering. */
  fit: z.boolean(),
  stopping: z.boolean(),
  /** It has not heard from this epoch's primary for too long. */
  suspects: z.boolean(),
  /** It has checked its history against this epoch's primary, and streams from it or tries to. */
  follows: z.boolean(),
  /** Its replay is neither paused nor far behind. */
  replays: z.boolean(),
  /** From a standby that does not stream: the end of the WAL that it has received. */
  restsAt: lsn.optional(),
  /** From a serving primary: the instances that have a slot on it, and the oldest WAL that it still holds. */
  source: z.object({ slots: z.array(instanceId).readonly(), oldestWal: lsn }).optional(),
});
/** What an agent answers when another asks how it is. */
export type Heartbeat = z.output<typeof heartbeat>;

export function parseHeartbeat(text: string): Heartbeat {
  return decode("the heartbeat", heartbeat, text);
}

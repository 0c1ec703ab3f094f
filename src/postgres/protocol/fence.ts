import { type Authority, counted } from "./authority.ts";
import type { InstanceId } from "./wire.ts";

/**
 * For how long a writable instance has gone without proof that its epoch is the newest. Proof is a read of the record,
 * or the word of its write quorum, or the word of every instance that could be promoted.
 * Each age counts from the moment when the question was sent.
 */
export function unconfirmedMs(
  record: Authority,
  self: InstanceId,
  recordAgeMs: number,
  confirmationAgeMs: (peer: InstanceId) => number,
): number {
  const promotable = Object.entries(record.members).filter(
    ([id, { state, address }]) => id !== self && state !== "retired" && address,
  );
  const byAll = Math.max(0, ...promotable.map(([id]) => confirmationAgeMs(id)));
  const byQuorum = counted(record.enabled)
    .map(confirmationAgeMs)
    .sort((a, b) => a - b)[record.enabled.acks - 1];
  return Math.min(recordAgeMs, byAll, byQuorum ?? Infinity);
}

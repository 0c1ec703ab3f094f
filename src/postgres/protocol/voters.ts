import { type Authority, counted, nameOf, type Quorum, revised, sameQuorum } from "./authority.ts";
import { isFenced } from "./fenced.ts";
import { timing } from "./timing.ts";
import { living, type Primary, type Step, type View } from "./view.ts";
import type { InstanceId } from "./wire.ts";

/** What this instance, as the primary, should wait for among these standbys. */
export function quorumFor(
  { policy, record, self }: Pick<View, "policy" | "record" | "self">,
  standbys: readonly InstanceId[],
): Quorum {
  const voters = standbys.toSorted();
  const acks = { preferred: Math.min(policy.acks, voters.length), required: policy.acks, async: 0 }[policy.durability];
  if (acks === 0) return { voters, acks };
  const domainOf = (id: InstanceId) => policy.domains?.[nameOf(record, id)];
  const home = domainOf(self);
  const distant = voters.filter((id) => home && domainOf(id)?.every((value, index) => value !== home[index]));
  const among = (distant.length >= acks ? distant : voters).slice(0, policy.mostCounted);
  return { ...narrowed(voters, among, acks), ...(policy.first && { first: true }) };
}

function narrowed(voters: readonly InstanceId[], among: readonly InstanceId[], acks: number): Quorum {
  return among.length < voters.length ? { voters, among, acks } : { voters, acks };
}

/** Whether enough voters have flushed WAL up to `lsn`. */
export function holds(quorum: Quorum, { standbys }: Primary, lsn: bigint): boolean {
  return counted(quorum).filter((voter) => (standbys.get(voter)?.flushed ?? -1n) >= lsn).length >= quorum.acks;
}

/**
 * Moves the voters towards the healthy standbys, so that the record never claims more than the server enforces.
 * A change takes three steps: record a claim weak enough for both the old and the new setting, tell the server,
 * and claim the new setting only once its voters hold all that was written before it came into force.
 */
export function voterStep(view: View, server: Primary): Step | undefined {
  const { record } = view;
  if (!sameQuorum(server.enabled, record.enabled)) {
    // While the record claims no acknowledgement, there is nothing to prove before clients come.
    return { do: "enable", quorum: record.enabled, admit: record.quorum.acks === 0 };
  }

  const healthy = Object.keys(record.members).filter((id) => deservesVote(view, server, id));
  const wanted = quorumFor(view, healthy);
  if (!sameQuorum(wanted, record.enabled)) {
    const quorum = wanted.acks === 0 ? wanted : coveringBoth(record.quorum, wanted);
    return { do: "record", record: revised(record, { quorum, enabled: wanted }), why: describe(record, wanted) };
  }

  if (sameQuorum(record.quorum, wanted) || server.barrier === undefined || !holds(wanted, server, server.barrier)) {
    return undefined;
  }
  return { do: "record", record: revised(record, { quorum: wanted }), why: "the voters have passed the barrier" };
}

function coveringBoth(one: Quorum, other: Quorum): Quorum {
  const union = (ids: readonly InstanceId[], others: readonly InstanceId[]) => [...new Set([...ids, ...others])].sort();
  const among = union(counted(one), counted(other));
  return narrowed(union(one.voters, other.voters), among, Math.min(one.acks, other.acks));
}

function deservesVote(view: View, server: Primary, id: InstanceId): boolean {
  const { record } = view;
  const [peer, stream] = [view.peers.get(id), server.standbys.get(id)];
  if (id === view.self || record.members[id]?.state !== "active" || !stream || peer?.last?.stopping) return false;
  if (isFenced(record, id)) return false;
  if (record.enabled.voters.includes(id)) return Math.max(stream.troubleMs, peer?.silentMs ?? 0) < timing.dropVoterMs;
  // A standby that has not checked its history may have diverged, and would report WAL that it does not hold.
  const heartbeat = living(view, id);
  return heartbeat?.epoch === record.epoch && heartbeat.follows && stream.streaming && stream.troubleMs === 0;
}

function describe(record: Authority, quorum: Quorum): string {
  const [voters, { acks }] = [counted(quorum), quorum];
  if (acks === 0) return "commits no longer wait for a standby";
  return `commits wait for ${acks} of: ${voters.map((voter) => nameOf(record, voter)).join(", ") || "(none yet)"}`;
}

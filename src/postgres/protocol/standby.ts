import { type Address, nameOf, overlaps, sameAddress } from "./authority.ts";
import { openElection } from "./election.ts";
import { isFenced } from "./fenced.ts";
import { isOnLineage, type Position } from "./position.ts";
import { timing } from "./timing.ts";
import { cannotOpen, living, type Seal, type Step, stuck, type View, wait } from "./view.ts";
import type { InstanceId } from "./wire.ts";

/** The next step of an instance while another is the primary. */
export function standbyStep(view: View): Step {
  const { record, server, volume } = view;
  const name = nameOf(record, record.primary);
  const address = record.members[record.primary]?.address;
  if (record.systemId === undefined || !address) return wait(`${name} is being initialised`);
  if (canReplacePrimary(view)) return openElection(view, `${name} does not answer`);

  if (volume.data === "none" || volume.data === "broken") {
    if (server.state !== "stopped") return { do: "stop", mode: "immediate", why: "its data is unusable" };
    return rebuild(view, "clone", address, volume.data === "none" ? "it has no data" : "a rewind did not finish");
  }
  const source = { epoch: record.epoch, address };
  if (server.state === "stopped") {
    return volume.data === "rewound" ? { do: "start-standby", source } : { do: "start-standby" };
  }
  if (cannotOpen(server)) {
    // Its position is unknown, so any promotion without proof may have left commits on it.
    return salvaging(
      rebuild(view, "rewind", address, "it cannot open on its own WAL"),
      record.forks.find(({ lossy }) => lossy),
    );
  }
  if (server.state !== "standby") {
    const orphaned = volume.data === "rewound" && server.state === "starting" && !isCurrent(view, server.source);
    return orphaned ? { do: "stop", mode: "immediate", why: "its source has moved" } : wait("PostgreSQL is starting");
  }
  if (view.restartDue) return { do: "stop", mode: "fast", why: "new settings need a restart" };
  if (!server.source) return server.sealed ? joinStep(view, server.sealed, address) : wait("it is replaying its WAL");
  if (!isCurrent(view, server.source) || (server.idleMs >= timing.recheckMs && sourceOf(view))) return { do: "detach" };
  if (suspectsPrimary(view)) {
    const lacking = record.quorum.acks > 0 && record.quorum.voters.includes(view.self);
    const why = lacking ? "until enough other standbys have lost touch too" : "since it may lack acknowledged commits";
    return stuck(`${name} does not answer, but it cannot be promoted ${why}`);
  }
  return wait(server.idleMs === 0 ? `it streams from ${name}` : `it does not stream from ${name}`);
}

/** For how long the primary has been silent beyond what is tolerated. Negative until then. */
export function primaryOverdueMs({ record, peers, policy }: View): number {
  const silentMs = isFenced(record, record.primary) ? 0 : (peers.get(record.primary)?.silentMs ?? 0);
  return silentMs - timing.suspectMs - policy.failoverDelayMs;
}

/** Whether this instance, which could be promoted, has lost touch with the primary. */
export function suspectsPrimary(view: View): boolean {
  return !view.record.election && view.server.state === "standby" && primaryOverdueMs(view) >= 0;
}

/** An election stops the primary, so none opens until enough voters to finish it have lost touch. */
function canReplacePrimary(view: View): boolean {
  const { record, self, policy } = view;
  if (!suspectsPrimary(view) || !record.quorum.voters.includes(self)) return false;
  const agrees = (id: InstanceId): boolean => {
    const heartbeat = living(view, id);
    return id === self || (heartbeat?.epoch === record.epoch && heartbeat.suspects);
  };
  if (overlaps(record.quorum, agrees)) return true;
  return policy.durability === "async" && record.quorum.voters.every((id) => agrees(id) || !living(view, id));
}

function isCurrent({ record }: View, source: { epoch: number; address: Address } | undefined): boolean {
  return source?.epoch === record.epoch && sameAddress(source.address, record.members[record.primary]?.address);
}

function joinStep(view: View, { position, replayed, newestTimeline }: Seal, address: Address): Step {
  const { record } = view;
  // A promotion forks at the last whole record, and recovery drops a fragment beyond it by itself.
  if (!isOnLineage({ timeline: position.timeline, lsn: replayed }, record)) {
    const fork = record.forks.findLast(({ timeline }) => timeline <= position.timeline);
    return salvaging(rebuild(view, "rewind", address, "it holds WAL that the primary lacks"), fork?.lossy && fork);
  }
  if (!isOnLineage({ timeline: newestTimeline, lsn: 0n }, record)) {
    return rebuild(view, "clone", address, "its recovery aims at an abandoned timeline");
  }
  if (position.lsn < (sourceOf(view)?.oldestWal ?? 0n)) {
    return rebuild(view, "clone", address, "the primary no longer holds the WAL that it needs");
  }
  return { do: "follow", source: { epoch: record.epoch, address } };
}

/** Data is given up only while the primary is seen to serve. */
function rebuild(view: View, how: "clone" | "rewind", from: Address, why: string): Step {
  if (sourceOf(view)?.slots.includes(view.self)) return { do: how, from, why };
  return wait(`${why}, and it waits for ${nameOf(view.record, view.record.primary)} to serve`);
}

function salvaging(step: Step, from: Position | undefined): Step {
  return step.do === "rewind" && from ? { ...step, salvage: from } : step;
}

function sourceOf(view: View) {
  const heartbeat = living(view, view.record.primary);
  return heartbeat?.epoch === view.record.epoch ? heartbeat.source : undefined;
}

import { nameOf, overlaps, revised, sameQuorum, withMember } from "./authority.ts";
import { openElection } from "./election.ts";
import { living, type Primary, type Step, type Stopped, stuck, type View, wait } from "./view.ts";
import { holds, voterStep } from "./voters.ts";

/** The next step of the instance that the record names as primary. */
export function primaryStep(view: View): Step {
  const { record, server, volume } = view;
  if (volume.data !== "whole") {
    if (record.systemId === undefined) return { do: "initdb" };
    return stuck("its volume has lost the data of a Cluster that was initialised; restore the volume");
  }
  switch (server.state) {
    case "stopped":
      return startStep(view, server);
    case "starting":
      return wait("PostgreSQL is starting");
    case "standby":
      return openElection(view, "it was named primary after it had restarted as a standby");
    case "primary":
      return servingStep(view, server);
  }
}

function startStep(view: View, { crashed, shutdown }: Stopped): Step {
  const { record, policy } = view;
  if (shutdown && record.successor) {
    return openElection(view, `it hands over to ${nameOf(record, record.successor)}`, shutdown);
  }
  // Crash recovery can take minutes, and a standby has already replayed the same WAL.
  if (crashed && policy.failoverDelayMs === 0 && overlaps(record.quorum, (id) => living(view, id)?.follows === true)) {
    return openElection(view, "PostgreSQL crashed");
  }
  return { do: "start-primary", record: revised(record) };
}

function servingStep(view: View, server: Primary): Step {
  const { record, volume } = view;
  if (record.systemId === undefined) {
    // A copy of another server goes on from that server's timeline.
    const first = { systemId: volume.systemId, timeline: server.timeline, lastTimeline: server.timeline };
    return { do: "record", record: revised(record, first), why: "it is initialised" };
  }
  const change = voterStep(view, server);
  if (change) return change;
  // Just after a start, commits may not wait yet. And after a crash, rows that no standby holds are visible, which a
  // client could take for committed.
  const enforced = record.quorum.acks === 0 || server.barrier !== undefined;
  if (!server.admitsClients && enforced && holds(record.quorum, server, server.startLsn))
    return { do: "admit-clients" };
  const needsProof = !sameQuorum(record.quorum, record.enabled) || !server.admitsClients;
  if (needsProof && server.barrier === undefined) return { do: "take-barrier" };
  if (!server.admitsClients) return wait("it admits clients once its standbys hold all its WAL");

  for (const [id, member] of Object.entries(record.members)) {
    const counted = id === view.self || record.quorum.voters.includes(id) || record.enabled.voters.includes(id);
    if (member.state !== "leaving" || counted) continue;
    return {
      do: "record",
      record: withMember(record, id, { ...member, state: "retired" }),
      why: `it retires ${member.name}`,
    };
  }

  const { successor } = record;
  if (successor) {
    const name = nameOf(record, successor);
    const ready = record.enabled.voters.includes(successor) && server.standbys.get(successor)?.streaming;
    if (ready && living(view, successor)?.replays) return { do: "stop", mode: "handover", why: `${name} takes over` };
    return wait(`the switchover waits for ${name} to stream and replay`);
  }
  if (view.restartDue) return { do: "stop", mode: "handover", why: "new settings need a restart" };
  return wait("it is the primary");
}

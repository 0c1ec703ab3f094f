import { sameAddress, withMember } from "./authority.ts";
import { electionStep, openElection } from "./election.ts";
import { fencedStep, isFenced } from "./fenced.ts";
import { primaryStep } from "./primary.ts";
import { replicaStep } from "./replica.ts";
import { standbyStep } from "./standby.ts";
import { timing } from "./timing.ts";
import { living, type Step, stuck, type View, wait, writableEpochOf } from "./view.ts";

/** The whole of an agent's conduct: what it does next, given what it knows. */
export function nextStep(view: View): Step {
  const { record, self, server, volume } = view;
  const writableEpoch = writableEpochOf(server);
  if (writableEpoch !== undefined && highestEpoch(view) > writableEpoch) {
    return { do: "stop", mode: "immediate", why: "a newer epoch has begun" };
  }
  const objection = objectionTo(view);
  if (objection) {
    if (server.state !== "stopped") return { do: "stop", mode: "fast", why: objection };
    return view.stoppingMs === undefined ? stuck(objection) : { do: "exit" };
  }
  // Unless the standbys can reach a fenced primary's new pod, they replace it the moment that its fence is lifted.
  if (isFenced(record, self)) return (view.stoppingMs === undefined && addressStep(view)) || fencedStep(view);
  if (view.stoppingMs !== undefined) return stoppingStep(view, view.stoppingMs);
  if (record.epoch > volume.epoch) return { do: "remember-epoch" };

  const moved = addressStep(view);
  if (moved) return moved;
  if (record.election) return electionStep(view, record.election);
  if (record.replica) return replicaStep(view);
  return record.primary === self ? primaryStep(view) : standbyStep(view);
}

function addressStep({ record, self, address }: View): Step | undefined {
  const member = record.members[self];
  if (!member || sameAddress(member.address, address)) return undefined;
  return { do: "record", record: withMember(record, self, { ...member, address }), why: "it has a new address" };
}

function highestEpoch({ record, peers }: View): number {
  let highest = record.epoch;
  for (const { last } of peers.values()) highest = Math.max(highest, last?.epoch ?? 0);
  return highest;
}

/** Why this instance must not run under this record. */
function objectionTo({ record, self, volume }: View): string | undefined {
  if ((record.members[self]?.state ?? "retired") === "retired") return "it is not a member of the Cluster";
  if (record.epoch < volume.epoch) {
    return `the authority record is at epoch ${record.epoch}, but this instance has seen epoch ${volume.epoch}`;
  }
  if (record.systemId && volume.systemId && record.systemId !== volume.systemId) {
    return `its volume holds database system ${volume.systemId}, but the Cluster's is ${record.systemId}`;
  }
  return undefined;
}

function stoppingStep(view: View, stoppingMs: number): Step {
  const { record, self, server } = view;
  const hasHeir = record.primary === self && !record.election && record.enabled.voters.some((id) => living(view, id));
  if (server.state === "stopped") {
    // Left without an election, the standbys would take its absence for a failure.
    const resigns = record.primary === self && !record.election && record.quorum.voters.length > 0;
    return resigns && server.shutdown ? openElection(view, "its pod is stopping", server.shutdown) : { do: "exit" };
  }
  const waitedFor = !record.election && record.enabled.voters.includes(self) && living(view, record.primary);
  if (waitedFor && stoppingMs < timing.farewellMs) return wait("it waits to be dropped as a voter");
  return { do: "stop", mode: hasHeir ? "handover" : "fast", why: "its pod is stopping" };
}

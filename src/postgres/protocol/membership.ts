import { type Authority, type Member, revised, withMember } from "./authority.ts";
import type { InstanceId } from "./wire.ts";

/** What the operator sees of one instance. */
export interface Standing {
  readonly id: InstanceId;
  readonly name: string;
  readonly serial: number;
  /** Its volume is being deleted, or can never be mounted again. */
  readonly doomed: boolean;
  /** It serves or streams. */
  readonly healthy: boolean;
}

export interface MembershipChange {
  readonly record: Authority;
  readonly why: string;
}

/**
 * The operator's part in the record: who belongs to the Cluster. `standings` has an entry for each volume that exists.
 * It never touches the voters, and it retires nobody: the primary does that, which proves that it lives.
 */
export function nextMembership(
  record: Authority,
  wanted: number,
  standings: readonly Standing[],
): MembershipChange | undefined {
  const standingOf = (id: InstanceId): Standing | undefined => standings.find((standing) => standing.id === id);
  const newcomer = standings.find(({ serial, doomed }) => serial > record.lastSerial && !doomed);
  if (newcomer) return enrol(record, newcomer);

  const primaryIsDoomed = standingOf(record.primary)?.doomed ?? true;
  // Before the first initdb has been recorded, no client was ever admitted, so another volume can be the first.
  const [first] = primaryIsDoomed && record.systemId === undefined ? staying(record, standings) : [];
  if (first) {
    return { record: revised(record, { primary: first.id }), why: `${first.name} makes the first data instead` };
  }
  for (const [id, member] of Object.entries(record.members)) {
    const standing = standingOf(id);
    const become = (state: Member["state"], why: string): MembershipChange => ({
      record: withMember(record, id, { ...member, state }),
      why: `${member.name} ${why}`,
    });
    if (id === record.primary) {
      if (member.state === "leaving") return become("active", "stays, since it has become the primary");
    } else if (member.state === "active") {
      if (!standing || standing.doomed) return become("leaving", "leaves, since its volume is gone");
    } else if (member.state === "leaving") {
      if (standing && !standing.doomed && primaryIsDoomed)
        return become("active", "stays, since the primary's volume is going");
    } else if (!standing) {
      const { [id]: _, ...members } = record.members;
      return { record: revised(record, { members }), why: `${member.name} is gone` };
    }
  }
  if (record.successor && !record.election && record.members[record.successor]?.state !== "active") {
    return { record: revised(record, { successor: undefined }), why: "the switchover is off, since its target leaves" };
  }
  if (record.election || record.successor) return undefined;
  return primaryIsDoomed ? rescue(record, standings) : scaleDown(record, wanted, standings);
}

/** The members that stay, and whose volumes do. */
export function staying<S extends Standing>(record: Authority, standings: readonly S[]): S[] {
  return standings.filter(({ id, doomed }) => record.members[id]?.state === "active" && !doomed);
}

function enrol(record: Authority, { id, name, serial }: Standing): MembershipChange {
  const members = { ...record.members, [id]: { name, state: "active" as const } };
  return { record: revised(record, { members, lastSerial: serial }), why: `${name} joins` };
}

/** A claim that is being deleted lasts as long as its pod, which is time to hand over. */
function rescue(record: Authority, standings: readonly Standing[]): MembershipChange | undefined {
  const heir = staying(record, standings).find(({ id, healthy }) => healthy && record.quorum.voters.includes(id));
  if (!heir || !standings.some(({ id, healthy }) => id === record.primary && healthy)) return undefined;
  return {
    record: revised(record, { successor: heir.id }),
    why: `${heir.name} takes over, since the primary's volume is going`,
  };
}

function scaleDown(record: Authority, wanted: number, standings: readonly Standing[]): MembershipChange | undefined {
  const active = staying(record, standings);
  if (active.length <= wanted) return undefined;
  const [victim] = active
    .filter(({ id }) => id !== record.primary)
    .sort((one, other) => Number(one.healthy) - Number(other.healthy) || other.serial - one.serial);
  // While the primary is in trouble, any standby may be the one that has to take over.
  if (!victim || !active.some(({ id, healthy }) => id === record.primary && healthy)) return undefined;
  const member = { ...record.members[victim.id], name: victim.name, state: "leaving" as const };
  return { record: withMember(record, victim.id, member), why: `${victim.name} leaves, to scale down` };
}

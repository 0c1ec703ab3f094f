/** Where a Pooler sends its clients. Pure. */
import { type Address, type Authority, roleOf } from "../../protocol/authority.ts";
import type { PoolerSettings } from "../contract.ts";

/** Clients wait this long for an instance. After that they get errors, which say more than silence. */
export const longestHoldMs = 30_000;

export interface Candidate {
  /** Changes when the instance takes another role or address, and must prove itself again. */
  readonly key: string;
  readonly address: Address;
  readonly primary: boolean;
}

export interface Route {
  readonly servers: readonly Address[];
  /** Whether clients should wait. */
  readonly hold: boolean;
}

/** The instances that the record offers to a Pooler of this type. */
export function candidatesOf(record: Authority, type: PoolerSettings["type"]): Candidate[] {
  return Object.entries(record.members).flatMap(([id, { address, state }]) => {
    const role = roleOf(record, id);
    const primary = role === "primary";
    const suits = role !== undefined && (type === "r" || primary === (type === "rw"));
    if (!address || !suits || (state !== "active" && !primary)) return [];
    return { key: `${id} ${address.host} ${primary ? record.epoch : role}`, address, primary };
  });
}

/** `lackMs` is for how long no candidate has been proven. */
export function routeOf(candidates: readonly Candidate[], proven: readonly Candidate[], lackMs: number): Route {
  // The agent's own login may be what fails, so the record's word is better than none.
  const servers = (proven.length > 0 ? proven : candidates).map(({ address }) => address);
  return { servers, hold: proven.length === 0 && lackMs < longestHoldMs };
}

import { describe, expect, it } from "vitest";
import { counted, firstAuthority, overlaps } from "./authority.ts";
import { quorumFor } from "./voters.ts";

const zones = { a1: ["a"], a2: ["a"], b1: ["b"], c1: ["c"] };

function quorum(policy: object, standbys: string[]) {
  const whole = { durability: "preferred", acks: 1, failoverDelayMs: 0, ...policy } as const;
  return quorumFor({ self: "a1", record: firstAuthority("a1", "a1", 1), policy: whole }, standbys);
}

describe("with failure domains", () => {
  it("commits wait for a standby elsewhere, which can then take over alone", () => {
    const chosen = quorum({ domains: zones }, ["a2", "b1"]);
    expect(chosen).toEqual({ voters: ["a2", "b1"], among: ["b1"], acks: 1 });
    expect(["a2", "b1"].map((alone) => overlaps(chosen, (id) => id === alone))).toEqual([false, true]);
  });

  it("every standby counts when too few are elsewhere, or the primary's domain is unknown", () => {
    expect(counted(quorum({ domains: zones, acks: 2 }, ["a2", "b1"]))).toEqual(["a2", "b1"]);
    expect(counted(quorum({ domains: { a2: ["a"], b1: ["b"] } }, ["a2", "b1"]))).toEqual(["a2", "b1"]);
  });

  it("a standby is elsewhere only if it differs in every key", () => {
    const domains = { a1: ["east", "1"], b1: ["east", "2"], c1: ["west", "3"] };
    expect(counted(quorum({ domains }, ["b1", "c1", "unlabelled"]))).toEqual(["c1"]);
  });
});

it("a cap takes the first standbys that are in step, from those elsewhere", () => {
  expect(counted(quorum({ mostCounted: 1 }, ["c1", "b1", "a2"]))).toEqual(["a2"]);
  expect(counted(quorum({ mostCounted: 1, domains: zones }, ["c1", "b1", "a2"]))).toEqual(["b1"]);
});

import { describe, expect, it } from "vitest";
import { noQuorum, sameQuorum } from "./authority.ts";
import { isFenced } from "./fenced.ts";
import { nextStep } from "./next-step.ts";
import { type Outcome, runSchedule } from "./schedule.fixture.ts";
import type { Decide } from "./simulated-cluster.fixture.ts";

const seeds = (count: number): number[] => Array.from({ length: count }, (_, index) => index + 1);
const total = (outcomes: readonly Outcome[], field: "acknowledged" | "timelines"): number =>
  outcomes.reduce((sum, outcome) => sum + outcome[field], 0);

describe("under crashes, partitions, delays, clock jumps, fences and operator restarts", () => {
  it("no acknowledged commit is lost, and every healed Cluster recovers", () => {
    const outcomes = seeds(1000).map((seed) => runSchedule(seed));
    expect(outcomes.filter(({ lost, recovered }) => lost > 0 || !recovered)).toEqual([]);
    // Schedules in which nothing is written or nothing fails over would prove nothing.
    expect(total(outcomes, "acknowledged")).toBeGreaterThan(20 * outcomes.length);
    expect(total(outcomes, "timelines")).toBeGreaterThan(2 * outcomes.length);
  });

  it("fences meet elections, on the old primary and on the chosen instance", () => {
    const met = new Set<string>();
    const watching: Decide = (view) => {
      const { record, self } = view;
      if (record.election && isFenced(record, self))
        met.add(self === record.election.chosen ? "chosen" : self === record.primary ? "primary" : "standby");
      return nextStep(view);
    };
    seeds(1000).find((seed) => runSchedule(seed, watching) && met.size === 3);
    expect([...met].sort()).toEqual(["chosen", "primary", "standby"]);
  });

  it("an asynchronous Cluster recovers too, though it may lose commits", () => {
    const outcomes = seeds(200).map((seed) => runSchedule(seed, nextStep, "async"));
    expect(outcomes.filter(({ recovered }) => !recovered)).toEqual([]);
    expect(outcomes.some(({ lost }) => lost > 0)).toBe(true);
  });
});

const faultyMachines: Record<string, Decide> = {
  "a standby reports its position without sealing": (view, { position, newestTimeline }) =>
    view.record.election && view.server.state === "standby"
      ? nextStep({
          ...view,
          server: { state: "standby", idleMs: 0, sealed: { position, replayed: position.lsn, newestTimeline } },
        })
      : nextStep(view),

  "any one sealed voter counts as overlap": (view) => {
    const { quorum, election } = view.record;
    if (!election || election.chosen) return nextStep(view);
    const step = nextStep({ ...view, record: { ...view.record, quorum: { ...quorum, acks: quorum.voters.length } } });
    return step.do === "record" ? { ...step, record: { ...step.record, quorum } } : step;
  },

  "new voters are claimed before they have caught up": (view) => {
    const step = nextStep(view);
    if (step.do !== "record" || sameQuorum(step.record.enabled, view.record.enabled)) return step;
    return { ...step, record: { ...step.record, quorum: step.record.enabled } };
  },

  "the server stops waiting before the record says so": (view) => {
    const { server, record } = view;
    if (server.state !== "primary" || record.election) return nextStep(view);
    const step = nextStep({ ...view, server: { ...server, enabled: record.enabled } });
    const dropsAll = step.do === "record" && step.record.enabled.acks === 0;
    if (!dropsAll) return nextStep(view);
    return server.enabled.acks > 0 ? { do: "enable", quorum: noQuorum } : step;
  },
};

describe("the simulation loses commits when", () => {
  it.each(Object.entries(faultyMachines))("%s", (_, decide) => {
    expect(seeds(5000).find((seed) => runSchedule(seed, decide).lost > 0)).toBeDefined();
  });
});

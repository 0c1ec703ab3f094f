import { expect, test } from "vitest";
import { moveAnnotations } from "../../kinds/node-move.ts";
import { pod, podSpec } from "../../planner/cluster.fixture.ts";
import { plan } from "../../planner/plan.ts";
import { Activity } from "./activity.ts";
import { ago, large, machine, medium, moving, nowMs, situation, small } from "./fleet.fixture.ts";
import { familyOf } from "./held-room.ts";
import { Pace } from "./pace.ts";
import { checker } from "./verify.ts";

const holding = (type, cores = [], replaces = "old") =>
  machine("new", type, cores, {
    metadata: { annotations: { [moveAnnotations.replaces]: replaces, [moveAnnotations.heldFor]: "default/old-0" } },
  });
const old = (more = {}, type = small) =>
  machine("old", type, [1.5], moving("Underutilized", "Replacing", { replacements: ["new"], ...more }));
const waiting = (name) => pod(name, podSpec(1.5), undefined, { creationTimestamp: ago(0) });
function placed(machines, pods) {
  const { keep, launch } = plan(situation(machines, { pods }).snapshot, { mode: "provision" });
  return { held: keep.find(({ name }) => name === "new").pods, launched: launch.flatMap(({ pods }) => pods) };
}

test("a pod that waits does not get the room that is held for a pod that will move", () => {
  expect(placed([old(), holding(small)], [waiting("aaa-0")])).toEqual({
    held: ["default/old-0"],
    launched: ["default/aaa-0"],
  });
});

test("an evicted pod's successor gets its room", () => {
  expect(placed([holding(small)], [waiting("aaa-0"), waiting("old-x")])).toEqual({
    held: ["default/old-x"],
    launched: ["default/aaa-0"],
  });
});

test("a responder's copy gets the room while the original still runs, and no node is bought for the original", () => {
  const handovers = [{ namespace: "default", pod: "old-0", podUid: "old-0" }];
  expect(placed([old({ handovers }), holding(small)], [waiting("old-4")])).toEqual({
    held: ["default/old-4"],
    launched: [],
  });
});

test("a responder's copy gets the room even before its Handover is recorded", () => {
  const asked = machine("old", small, [], moving("Drifted", "HandingOver", { replacements: ["new"] }));
  const original = pod("old-0", podSpec(1.5), "old", { annotations: { "amarre.dev/handover": "copier" } });
  expect(placed([asked, holding(small)], [original, waiting("old-4")])).toEqual({
    held: ["default/old-4"],
    launched: [],
  });
});

test("a generated name that was cut short keeps its family", () => {
  const [a, b] = ["bcdfg", "hjklm"].map((random) => familyOf(`shop/long-${"x".repeat(53)}${random}`));
  expect(a).toBe(b);
  expect(a).not.toBe(familyOf("shop/long-1"));
});

function verdictOn(machines) {
  const { fleets, snapshot } = situation(machines);
  const members = new Map(fleets[0].members.map((member) => [member.name, member]));
  const verdict = checker(plan(snapshot, { mode: "provision" }), snapshot, members)(members.get("old"));
  return verdict.reason ?? verdict;
}

test("the check after tainting calls a move off if its room was taken or its saving is gone", () => {
  expect(verdictOn([old({ hourlyPriceBefore: 0.7 }, large), holding(small)])).toBe("go");
  expect(verdictOn([old({ hourlyPriceBefore: 0.7 }, large), holding(small, [1])])).toBe("NoRoom");
  expect(verdictOn([old({ hourlyPriceBefore: 0.1 }), holding(medium)])).toBe("NoSaving");
  expect(
    verdictOn([old({ hourlyPriceBefore: 0.2 }), machine("dropped", small, [2]), holding(medium, [], "old,dropped")]),
  ).toBe("NoSaving");
});

test("a node's quiet time starts again when a pod comes or goes, and outlasts a restart once it is recorded", () => {
  const activity = new Activity();
  const { claim, pods } = machine("a", small, [1, 1], { lastPodEventTime: ago(20) });
  const look = (own) => {
    activity.nextRound();
    return (nowMs - activity.activeAtMs(claim, own, nowMs)) / 60_000;
  };
  expect([pods, pods, pods.slice(1)].map(look)).toEqual([20, 20, 0]);
});

test("a change to a pool is planned for at once, pods' changes after a rest, and no change seldom", () => {
  const pace = new Pace();
  pace.decided({ pressing: "a", routine: "a" }, 1000, 0);
  const isDueAt = (pressing, routine) => [0, 5000, 120_000].map((atMs) => pace.isDue({ pressing, routine }, atMs));
  expect([isDueAt("b", "a"), isDueAt("a", "b"), isDueAt("a", "a")]).toEqual([
    [true, true, true],
    [false, true, true],
    [false, false, true],
  ]);
});

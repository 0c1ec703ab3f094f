import { describe, expect, test } from "vitest";
import { doNotDisruptAnnotation, nodeLabels } from "../../kinds/node-labels.ts";
import { moveAnnotations, surplusTaint } from "../../kinds/node-move.ts";
import { minNodesAnnotation } from "../../kinds/pool-size.ts";
import {
  boundVolume,
  hostname,
  mounting,
  pod,
  podSpec,
  pool,
  smallTypes,
  type,
} from "../../planner/cluster.fixture.ts";
import { handoverAnnotations } from "../../sdk/index.ts";
import {
  ago,
  decided,
  drifted,
  large,
  machine,
  medium,
  moving,
  nowMs,
  poolWith,
  situation,
  small,
} from "./fleet.fixture.ts";
import { nextInQueue } from "./queue.ts";

const budgets = (...all) => ({ nodePools: [poolWith({ budgets: all })] });
const unbounded = budgets({ nodes: "100%" });
const expired = { spec: { expireAfter: "30m" } };
const many = (count, make) => Array.from({ length: count }, (_, index) => make(`n${index}`));
const fresh = (name) => machine(name, small, [2], { metadata: { creationTimestamp: ago(1) } });
const offering = (name, node, seconds = 10, more = {}) =>
  pod(name, podSpec(1.5, "1Gi", more), node, {
    annotations: { [handoverAnnotations.responder]: "postgres", [handoverAnnotations.seconds]: `${seconds}` },
  });

describe("consolidation", () => {
  test("independent moves start together", async () => {
    const { proposals, launched } = await decided(
      [machine("a", large, [1.5]), machine("b", small), machine("c", small)],
      unbounded,
    );
    expect([proposals.length, launched]).toEqual([2, []]);
  });

  test.each([
    ["WhenEmptyOrUnderutilized", ["a Underutilized"]],
    ["Balanced", ["a Underutilized"]],
    ["WhenEmpty", []],
  ])("%s, on a large node with one small pod", async (consolidationPolicy, going) => {
    const nodePools = [poolWith({ consolidationPolicy })];
    expect((await decided([machine("a", large, [1])], { nodePools })).going).toEqual(going);
  });

  test("a loose fleet loses nodes before any is launched for it", async () => {
    const loose = many(3, (name) => machine(name, large, [1]));
    const { going, launched } = await decided(loose, unbounded);
    expect([going.length, launched]).toEqual([2, []]);
  });

  describe("a node that is to go in a later round", () => {
    const loose = () => [machine("full", large, [1, 1]), ...many(3, (name) => machine(name, large, [1]))];
    const one = budgets({ nodes: "1" });

    test("is surplus, unlike one that goes now or stays", async () => {
      const { going, surplus } = await decided(loose(), one);
      expect(going).toHaveLength(1);
      expect([going[0].split(" ")[0], ...surplus].sort()).toEqual(["n0", "n1", "n2"]);
    });

    test("stays so while its pool settles, and no longer if no round follows", async () => {
      const surplus = new Set(["n1", "n2"]);
      const terms = new Map([["default", { leastSaving: 0.02, hold: { reason: "Settling", message: "" } }]]);
      expect((await decided(loose(), one, { surplus, terms })).surplus).toEqual(["n1", "n2"]);
      expect((await decided(loose(), budgets({ nodes: "0" }), { surplus })).surplus).toEqual([]);
    });

    test("is planned for as if it had no taint", async () => {
      const [spec, tainted] = [{ taints: [surplusTaint] }, machine("a", large, [1])];
      const { snapshot } = situation([{ ...tainted, node: { ...tainted.node, spec } }]);
      expect(snapshot.nodes.map(({ taints }) => taints)).toEqual([[]]);
    });
  });

  test("Balanced leaves a saving that is small for the pods that it would move", async () => {
    const types = [...smallTypes, type("lean", 4, 8, 0.18)];
    const machines = [machine("a", medium, [1, 1, 1, 1])];
    expect((await decided(machines, { types })).launched).toEqual(["lean on-demand"]);
    expect(
      (await decided(machines, { types, nodePools: [poolWith({ consolidationPolicy: "Balanced" })] })).going,
    ).toEqual([]);
  });

  test("consolidateAfter counts from the last pod that came or went", async () => {
    const nodePools = [poolWith({ consolidateAfter: "10m" })];
    const machines = [machine("a", large, [1])];
    expect((await decided(machines, { nodePools, quietMinutes: 9 })).held).toEqual({ a: "ConsolidateAfter" });
    expect((await decided(machines, { nodePools, quietMinutes: 11 })).going).toEqual(["a Underutilized"]);
  });

  test("the room that a waiting pod is about to take is left alone, but a pod that fits nowhere keeps no node", async () => {
    const machines = [machine("a", small, [0.5]), machine("b", small, [0.5])];
    const goingWith = async (cpu) =>
      (await decided(machines, { ...unbounded, pods: [pod("waits", podSpec(cpu))] })).going;
    expect(await goingWith(1.4)).toEqual([]);
    expect(await goingWith(1000)).toHaveLength(1);
  });

  test("a spot node is replaced by a cheaper spot node", async () => {
    const types = smallTypes.map((each) => ({
      ...each,
      offerings: each.offerings.map((offer) => ({ ...offer, capacityType: "spot" })),
    }));
    const nodePools = [
      pool("default", { requirements: [{ key: nodeLabels.capacityType, operator: "In", values: ["spot"] }] }),
    ];
    const spot = machine("a", types[2], [1], { labels: { [nodeLabels.capacityType]: "spot" } });
    expect((await decided([spot], { types, nodePools })).launched).toEqual(["small spot"]);
  });

  test("K 2953: a pool shrinks while a pod waits for another, which it does not launch for", async () => {
    const taints = [{ key: "gpu", effect: "NoSchedule" }];
    const rules = { nodeSelector: { [nodeLabels.nodePool]: "gpu" }, tolerations: [{ key: "gpu", operator: "Exists" }] };
    const objects = { nodePools: [pool(), pool("gpu", { taints })], pods: [pod("waits-0", podSpec(8, "1Gi", rules))] };
    expect(await decided([machine("a", large, [1])], objects)).toMatchObject({
      going: ["a Underutilized"],
      launched: ["small on-demand"],
    });
  });

  test("a pool at its limit launches no replacement", async () => {
    const nodePools = [poolWith({}, { limits: { nodes: 1 } })];
    expect((await decided([machine("a", large, [1])], { nodePools })).going).toEqual([]);
  });

  test("room that a move under way was promised is not given away", async () => {
    const destinations = [{ pod: "default/a-0", node: "c" }];
    const pinned = { metadata: { annotations: { [doNotDisruptAnnotation]: "true" } } };
    const [b, c] = [machine("b", small, [1]), machine("c", small, [1], pinned)];
    expect((await decided([b, c], unbounded)).going).toEqual(["b Underutilized"]);
    expect(
      (
        await decided(
          [machine("a", small, [1], moving("Underutilized", "Replacing", { destinations })), b, c],
          unbounded,
        )
      ).going,
    ).toEqual([]);
  });

  test("A 3577: after consolidation, a day with no change replaces no further node", async () => {
    const { proposals } = await decided([machine("a", large, [1, 1.5]), machine("b", large, [0.5, 0.7])], unbounded);
    const after = proposals
      .flatMap(({ launches }) => launches)
      .map(({ name, instanceType, pods }) => {
        const cores = pods.map((key) => ({ "a-0": 1, "a-1": 1.5, "b-0": 0.5, "b-1": 0.7 })[key.split("/")[1]]);
        return machine(
          name,
          smallTypes.find((each) => each.name === instanceType),
          cores,
        );
      });
    expect(after.flatMap(({ pods }) => pods)).toHaveLength(4);
    for (const quietMinutes of [1, 60, 24 * 60])
      expect((await decided(after, { ...unbounded, quietMinutes })).going).toEqual([]);
  });
});

describe("budgets", () => {
  test("K 1750: ten nodes that expire together go one at a time under a budget of one", async () => {
    const ten = many(10, (name) => machine(name, small, [2], expired));
    const first = await decided(ten, budgets({ nodes: "1" }));
    expect(first).toMatchObject({
      going: ["n0 Expired"],
      launched: ["small on-demand"],
      held: { n1: "BudgetExhausted" },
    });
    const under = [machine("n0", small, [2], { ...expired, ...moving("Expired", "Replacing") }), ...ten.slice(1)];
    expect((await decided(under, budgets({ nodes: "1" }))).going).toEqual([]);
    const draining = [machine("n0", small, [2], { metadata: { deletionTimestamp: ago(0) } }), ...ten.slice(1)];
    expect((await decided(draining, budgets({ nodes: "1" }))).going).toEqual([]);
  });

  test("a budget holds only for its reasons", async () => {
    const machines = [machine("empty", small), machine("old", small, [2], drifted)];
    expect((await decided(machines, budgets({ nodes: "0", reasons: ["Empty"] }))).going).toEqual(["old Drifted"]);
    expect((await decided(machines, budgets({ nodes: "0", reasons: ["Drifted"] }))).going).toEqual(["empty Empty"]);
  });

  test("a budget holds only during its schedule", async () => {
    const freeze = (schedule) => budgets({ nodes: "0", schedule, duration: "2h" });
    expect((await decided([machine("a", large, [1])], freeze("0 11 * * *"))).held).toEqual({ a: "BudgetExhausted" });
    expect((await decided([machine("a", large, [1])], freeze("0 9 * * *"))).going).toEqual(["a Underutilized"]);
  });

  test("a node that is not Ready uses up the budget, except for its own removal", async () => {
    const machines = [machine("a", small), machine("down", small, [], { ready: false })];
    expect((await decided(machines, budgets({ nodes: "1" }))).going).toEqual(["down Empty"]);
  });

  test.each([
    ["stands", moving("Expired", "Replacing")],
    ["drains", { ...moving("Expired", "HandingOver"), metadata: { deletionTimestamp: ago(0) } }],
  ])("a replacement does not raise a percentage while the old node %s", async (_, state) => {
    const replacement = machine("new", small, [], { metadata: { annotations: { [moveAnnotations.replaces]: "a" } } });
    const machines = [machine("a", small, [2], state), machine("b", small, [2], expired), replacement];
    expect((await decided(machines, budgets({ nodes: "50%" }))).going).toEqual([]);
  });

  test("a replacement that serves pods uses up the budget when it is down", async () => {
    const metadata = { annotations: { [moveAnnotations.replaces]: "a" } };
    const draining = machine("a", small, [2], { metadata: { deletionTimestamp: ago(0) } });
    const goingBeside = async (cores) => {
      const machines = [
        draining,
        machine("b", small, [2], expired),
        machine("new", small, cores, { metadata, ready: false }),
      ];
      return (await decided(machines, budgets({ nodes: "2" }))).going;
    };
    expect([await goingBeside([]), await goingBeside([1])]).toEqual([["b Expired"], []]);
  });

  test("nodes that only pay off together are queued, and take their turns", async () => {
    const objects = { ...budgets({ nodes: "1" }), types: [small, type("double", 4, 16, 0.15)] };
    const { going, launched } = await decided([machine("a", small, [2]), machine("b", small, [2])], objects);
    expect([going.map((each) => each.split(" ")[1]).sort(), launched]).toEqual([
      ["Underutilized", "queued"],
      ["double on-demand"],
    ]);

    const queued = machine("b", small, [2], moving("Underutilized", "Queued"));
    const turn = (machines, more) =>
      Object.values(nextInQueue(situation(machines, more).fleets, nowMs)).map(({ length }) => length);
    expect(turn([machine("a", small, [2], moving("Underutilized", "Replacing")), queued], objects)).toEqual([0, 0]);
    expect(turn([queued], objects)).toEqual([1, 0]);
    expect(turn([queued], budgets({ nodes: "0" }))).toEqual([0, 1]);
  });
});

describe("a roll", () => {
  test("starts with one node, and widens once a new node has been Ready", async () => {
    const old = many(3, (name) => machine(name, small, [2], drifted));
    expect(await decided(old, unbounded)).toMatchObject({ going: ["n0 Drifted"], held: { n1: "RollStarting" } });
    expect((await decided([...old, fresh("new")], unbounded)).going).toHaveLength(3);
  });

  test("starts with one node of a fixed pool, however often another pool's are planned again", async () => {
    const labels = { [nodeLabels.nodePool]: "fixed" };
    const fixed = pool("fixed", {}, { replicas: 3, disruption: { budgets: [{ nodes: "100%" }] } });
    const machines = [
      ...many(3, (name) => machine(name, small, [2], { ...drifted, labels })),
      machine("stuck", small, [2], drifted),
    ];
    expect(await decided(machines, { nodePools: [poolWith({}, { limits: { nodes: 1 } }), fixed] })).toMatchObject({
      going: ["n0 Drifted"],
      held: { n1: "RollStarting", stuck: "NoRoom" },
    });
  });

  test("launches a node first when the pool would fall below its minimum, if its limit allows one", async () => {
    const surges = async (minimum, limits = {}) => {
      const sized = poolWith({}, { limits });
      const metadata = { ...sized.metadata, annotations: { [minNodesAnnotation]: minimum } };
      const machines = [machine("a", small, [], drifted), machine("b", small, [], drifted)];
      const { proposals } = await decided(machines, { nodePools: [{ ...sized, metadata }], quietMinutes: 0 });
      return proposals.map(({ likeForLike = false }) => likeForLike);
    };
    expect([await surges("2"), await surges("1"), await surges("2", { nodes: 2 })]).toEqual([[true], [false], [false]]);
  });

  test("plans no pod onto a node that is due itself", async () => {
    const { going, launched } = await decided([
      machine("a", small, [0.5], drifted),
      machine("b", small, [0.5], drifted),
    ]);
    expect([going, launched]).toEqual([["a Drifted"], ["small on-demand"]]);
  });

  test("stops after a failed replacement, until the wait is over or the pool is edited", async () => {
    const failed = (more) => [
      machine("a", small, [2], {
        ...drifted,
        setback: { reason: "ReplacementFailed", move: "Drifted", until: ago(-5), ...more },
      }),
      machine("b", small, [2], drifted),
    ];
    expect((await decided(failed(), unbounded)).held).toEqual({ a: "ReplacementFailed", b: "RollStopped" });
    expect((await decided(failed({ until: ago(1) }), unbounded)).going).toHaveLength(1);
    expect((await decided(failed({ poolGeneration: 7 }), unbounded)).going).toHaveLength(1);
  });

  test("plans no pod onto a failed replacement that has yet to be removed", async () => {
    const metadata = { annotations: { [moveAnnotations.replaces]: "a" } };
    const failed = machine("new", small, [], { metadata, labels: { [nodeLabels.initialized]: "false" } });
    expect((await decided([machine("a", small, [1.5]), failed], unbounded)).going).toEqual([]);
    expect((await decided([machine("a", small, [1.5], drifted), failed], unbounded)).launched).toEqual([
      "small on-demand",
    ]);
  });

  test("passes over a node whose pod would have no place, and says which", async () => {
    const pods = [pod("picky-0", podSpec(1, "1Gi", { nodeSelector: { [hostname]: "a" } }), "a")];
    const { going, holds } = await decided([machine("a", small, [], drifted), machine("b", small, [2], drifted)], {
      pods,
    });
    expect(going).toEqual(["b Drifted"]);
    expect(holds.get("a").message).toContain("Pod/default/picky-0 would have no place");
  });

  test.each([4, 20])("gets past %i such nodes at its head under a budget of one", async (count) => {
    const stuck = many(count, (name) => machine(name, small, [], drifted));
    const pods = many(count, (name) =>
      pod(`${name}-0`, podSpec(1, "1Gi", { nodeSelector: { [hostname]: name } }), name),
    );
    const machines = [...stuck, machine("y", small, [2], drifted), machine("z", small, [2], drifted)];
    expect((await decided(machines, { ...budgets({ nodes: "1" }), pods })).going).toEqual(["y Drifted"]);
  });

  test("terminationGracePeriod overrides a pod's do-not-disrupt, but neither the node's nor a volume", async () => {
    const annotations = { [doNotDisruptAnnotation]: "true" };
    const pods = [pod("job-0", podSpec(1), "a", { annotations })];
    const forceful = { ...drifted, spec: { terminationGracePeriod: "1h" } };
    expect((await decided([machine("a", small, [], drifted)], { pods })).held).toEqual({ a: "DoNotDisrupt" });
    expect((await decided([machine("a", small, [], forceful)], { pods })).going).toEqual(["a Drifted"]);
    expect((await decided([machine("a", small, [], { ...forceful, metadata: { annotations } })])).held).toEqual({
      a: "DoNotDisrupt",
    });
    expect(
      (await decided([machine("a", small, [], forceful)], boundVolume("data", "local.amarre.dev", hostname, "a"))).held,
    ).toEqual({ a: "LocalVolume" });
  });
});

describe("Handovers", () => {
  test("an offer lets a local volume move, unless the copy would outlast the pool's cap", async () => {
    const objects = (seconds) => ({
      ...boundVolume("data", "local.amarre.dev", hostname, "a"),
      pods: [offering("db-1", "a", seconds, mounting("data"))],
    });
    expect((await decided([machine("a", small, [], drifted)], objects(60))).going).toEqual(["a Drifted"]);
    expect((await decided([machine("a", small, [], drifted)], objects(3 * 3600))).held).toEqual({
      a: "HandoverTooLong",
    });
  });

  test("an offer does not free a node whose volume would be retained", async () => {
    const objects = {
      ...boundVolume("data", "local.amarre.dev", hostname, "a"),
      pods: [offering("db-1", "a", 10, mounting("data"))],
    };
    objects.persistentVolumes[0].spec.persistentVolumeReclaimPolicy = "Retain";
    for (const state of [drifted, {}]) {
      const { going, holds } = await decided([machine("a", large, [], state)], objects);
      expect(going).toEqual([]);
      expect(holds.get("a")).toEqual({ reason: "LocalVolume", message: expect.stringContaining("policy Retain") });
    }
  });

  test("a database leaves one node at a time, and another database need not wait", async () => {
    const machines = [...["a", "b", "c"].map((name) => machine(name, small, [], drifted)), fresh("new")];
    const pods = [offering("db-1", "a"), offering("db-2", "b"), offering("other-1", "c")];
    expect(await decided(machines, { ...unbounded, pods })).toMatchObject({
      going: ["a Drifted", "c Drifted"],
      held: { b: "HandoverUnderWay" },
    });
  });
});

test("a pause of the cluster holds every node", async () => {
  const system = { metadata: { annotations: { [moveAnnotations.paused]: "true" } } };
  const { held } = await decided([machine("a", small), machine("b", large, [1]), machine("c", small, [2], drifted)], {
    system,
  });
  expect(held).toEqual({ a: "Paused", b: "Paused", c: "Paused" });
});

import { describe, expect, test } from "vitest";
import { nodeLabels, reservedAnnotation, unregisteredTaint } from "../kinds/node-labels.ts";
import {
  apartFrom,
  aws,
  awsTypes,
  boundVolume,
  claimFor,
  claimSpec,
  group,
  hostname,
  mounting,
  nextTo,
  node,
  now,
  onDemand,
  oneOf,
  planOf,
  pod,
  podSpec,
  pool,
  smallTypes,
  spread,
  storageClass,
  term,
  typesOf,
  whereIs,
  zone,
} from "./cluster.fixture.ts";

const [small, medium, large] = smallTypes;
const provision = { mode: "provision" } as const;
const deleting = { metadata: { name: "", deletionTimestamp: now.toISOString() } };

describe("packing", () => {
  test("a mixed workload comes within 3% of its lower bound", () => {
    const podGroups = Array.from({ length: 60 }, (_, index) => {
      const millicpu = 100 + 150 * ((index * 7) % 13);
      const rules = index % 4 === 0 ? spread(`app${index}`, zone) : {};
      return group(
        `app${index}`,
        3 + ((index * 11) % 40),
        podSpec(`${millicpu}m`, `${millicpu * (1 + (index % 7))}Mi`, rules),
      );
    });
    const nodePools = [pool("default", { requirements: [onDemand, oneOf(aws("family"), "c6i", "m6i", "r6i")] })];
    const { after, lowerBound } = planOf({ nodePools, podGroups }, awsTypes).hourlyCost;
    expect(after).toBeGreaterThanOrEqual(lowerBound);
    expect(after).toBeLessThan(1.03 * lowerBound);
  });

  test("300 pods of different sizes all get a place, within 8% of the bound", () => {
    const podGroups = Array.from({ length: 300 }, (_, index) =>
      group(`app${index}`, 1, podSpec(`${200 + ((index * 37) % 1801)}m`, `${300 + ((index * 613) % 7001)}Mi`)),
    );
    const { unschedulable, hourlyCost } = planOf({ podGroups });
    expect(unschedulable).toEqual([]);
    expect(hourlyCost.after).toBeLessThan(1.08 * hourlyCost.lowerBound);
  });

  test("a limit on nodes is met with fewer and larger ones", () => {
    const plan = planOf({
      nodePools: [pool("default", {}, { limits: { nodes: 1 } })],
      podGroups: [group("web", 6, podSpec(1))],
    });
    expect([typesOf(plan), plan.unschedulable]).toEqual([["large"], []]);
  });

  test("a pod that waits for a limit gets the room that a removal frees", () => {
    const nodePools = [pool("default", {}, { limits: { cpu: 16 } })];
    const plan = planOf({
      nodePools,
      nodes: [node("idle", large)],
      pods: [pod("web-0", podSpec(1, "1Gi", { nodeSelector: { [zone]: "b" } }))],
    });
    expect(plan).toMatchObject({
      unschedulable: [],
      launch: [{ zone: "b" }],
      steps: [
        { launch: [], remove: ["idle"] },
        { launch: ["default-new-1"], remove: [] },
      ],
    });
  });

  test("the heavier pool is used up to its limit, and then the next", () => {
    const nodePools = [pool("first", {}, { weight: 50, limits: { cpu: 4 } }), pool("second")];
    const { launch } = planOf({ nodePools, podGroups: [group("web", 6, podSpec(1))] });
    expect(launch.map(({ nodePool, pods }) => [nodePool, pods.length])).toEqual([
      ["first", 4],
      ["second", 2],
    ]);
  });

  test("when room is short, it goes to the higher priority", () => {
    const podGroups = [group("batch", 8, podSpec("500m")), group("api", 1, podSpec(3, "1Gi", { priority: 10 }))];
    const plan = planOf({ nodePools: [pool("default", {}, { limits: { cpu: 4 } })], podGroups });
    expect(whereIs(plan, "api-0")?.pods).toHaveLength(3);
    expect(plan.unschedulable).toHaveLength(6);
  });

  test("pods that must share a node with others get nodes large enough for both", () => {
    const cache = group("cache", 3, podSpec(1, "1Gi", apartFrom("cache", hostname)));
    const affinity = { ...nextTo("cache", hostname).affinity, ...apartFrom("web", hostname).affinity };
    const plan = planOf({ podGroups: [cache, group("web", 3, podSpec(2, "1Gi", { affinity }))] });
    expect([typesOf(plan), plan.unschedulable]).toEqual([["medium", "medium", "medium"], []]);
  });

  test("only the preference that stands in the way is given up", () => {
    const prefer = (weight: number, value: string) => ({
      weight,
      preference: { matchExpressions: [oneOf(zone, value)] },
    });
    const affinity = {
      nodeAffinity: { preferredDuringSchedulingIgnoredDuringExecution: [prefer(90, "nowhere"), prefer(10, "b")] },
      podAntiAffinity: {
        preferredDuringSchedulingIgnoredDuringExecution: [{ weight: 50, podAffinityTerm: term("web", hostname) }],
      },
    };
    const plan = planOf({ podGroups: [group("web", 2, podSpec("100m", "1Gi", { affinity }))] });
    expect(plan.launch.map((launch) => launch.zone)).toEqual(["b", "b"]);
    expect(plan.relaxed[0]?.preferences).toEqual([`a node with ${zone}=nowhere`]);
  });
});

describe("a launch", () => {
  test("has at most 60 types that hold its pods, and meets minValues", () => {
    const requirements = [onDemand, { key: aws("family"), operator: "Exists", minValues: 50 }];
    const [launch] = planOf(
      { nodePools: [pool("default", { requirements })], podGroups: [group("web", 1, podSpec(3, "20Gi"))] },
      awsTypes,
    ).launch;
    const types = awsTypes.filter(({ name }) => name === launch?.instanceType || launch?.fallbackTypes.includes(name));
    expect(types).toHaveLength(60);
    expect(types.filter(({ allocatable: { cpu = 0, memory = 0 } }) => cpu < 3000 || memory < 20 * 2 ** 30)).toEqual([]);
    expect(new Set(types.map(({ labels }) => labels[aws("family")])).size).toBeGreaterThanOrEqual(50);
  });

  test("is left smaller than it could be, so that minValues types hold it", () => {
    const requirements = [{ key: nodeLabels.instanceType, operator: "Exists", minValues: 2 }];
    const { launch } = planOf({
      nodePools: [pool("default", { requirements })],
      podGroups: [group("web", 16, podSpec(1))],
    });
    expect(launch.map(({ instanceType, fallbackTypes }) => [instanceType, fallbackTypes])).toEqual(
      Array(4).fill(["medium", ["large"]]),
    );
  });

  test("gets the value of a pool's own key that its pods ask for, and is tied to a zone only when they are", () => {
    const nodePools = [pool("default", { requirements: [{ key: "team", operator: "Exists" }] })];
    const teams = [
      group("red", 1, podSpec(1, "1Gi", { nodeSelector: { team: "red", [zone]: "c" } })),
      group("blue", 1, podSpec(1, "1Gi", { nodeSelector: { team: "blue" } })),
    ];
    const { launch } = planOf({ nodePools, podGroups: teams });
    const requirementsOf = (team: string) => launch.find(({ labels }) => labels.team === team)?.requirements;
    expect(requirementsOf("red")).toEqual(expect.arrayContaining([oneOf("team", "red"), oneOf(zone, "c")]));
    expect(requirementsOf("blue")).toEqual(expect.arrayContaining([oneOf("team", "blue"), oneOf(zone, "a", "b", "c")]));
  });
});

describe("provisioning", () => {
  test("a node that has registered and is not initialised takes its planned pods despite its passing taints", () => {
    const booting = { key: "booting", effect: "NoSchedule" };
    const owner = pool("default", { startupTaints: [booting] });
    const pods = [pod("web-0", podSpec(2)), pod("web-1", podSpec(2))];
    const nodeClaims = planOf({ nodePools: [owner], pods }).launch.map((launch) => claimFor(launch, owner));
    const taints = [
      booting,
      unregisteredTaint,
      { key: "node.kubernetes.io/unschedulable", effect: "NoSchedule" },
      { key: "node.kubernetes.io/not-ready", effect: "NoSchedule" },
    ];
    const nodes = [
      node(
        "default-new-1",
        medium,
        { [nodeLabels.initialized]: "false" },
        {
          metadata: { name: "", annotations: { [reservedAnnotation]: "true" } },
          spec: { taints, unschedulable: true },
        },
      ),
    ];
    const plan = planOf(
      { nodePools: [owner], pods: [...pods, pod("late-0", podSpec(2, "2Gi"))], nodeClaims, nodes },
      smallTypes,
      provision,
    );
    expect(plan.keep).toMatchObject([{ nodeClaim: "default-new-1", arriving: ["default/web-0", "default/web-1"] }]);
    expect(plan.launch).toMatchObject([{ pods: ["default/late-0"] }]);
  });

  test("the pods of a deleting node get a place, and nothing else moves", () => {
    const nodes = [node("going", large, {}, deleting), node("full", small)];
    const pods = [
      pod("web-0", podSpec(1), "going"),
      pod("bare-0", podSpec(1), "going", { ownerReferences: [] }),
      pod("web-1", podSpec(2), "full"),
    ];
    expect(planOf({ nodes, pods }, smallTypes, provision).steps).toEqual([
      {
        launch: ["default-new-1"],
        moves: [{ pod: "default/web-0", from: "going", to: "default-new-1" }],
        remove: ["going"],
      },
    ]);
  });

  test("pods with an unbound claim or another scheduler are left to the scheduler", () => {
    const local = group("db", 1, podSpec("100m"), { claimTemplates: [{ name: "data", spec: claimSpec("local") }] });
    const pods = [
      pod("other-0", podSpec("100m", "1Gi", { schedulerName: "other" })),
      pod("disk-0", podSpec("100m", "1Gi", mounting("disk"))),
    ];
    const volumes = {
      ...boundVolume("disk", "disk.example.com", zone, "b"),
      storageClasses: [storageClass("local", "local.amarre.dev")],
    };
    const plan = planOf({ ...volumes, pods, podGroups: [local] });
    expect(plan.launch).toMatchObject([{ zone: "b" }]);
    expect(plan.leftToScheduler.toSorted()).toEqual(["default/db-0", "default/other-0"]);
  });

  test.for([
    ["Resources", "no type has room for more than 16 cpu", podSpec(17)],
    ["NodeAffinity", "asks for a node with disk=ssd", podSpec(1, "1Gi", { nodeSelector: { disk: "ssd" } })],
    ["PodAffinity", `must share ${zone} with pods with app=db in default`, podSpec(1, "1Gi", nextTo("db", zone))],
    ["Volume", "PersistentVolumeClaim/default/lost does not exist", podSpec(1, "1Gi", mounting("lost"))],
    ["SchedulingGate", "example.com/quota", podSpec(1, "1Gi", { schedulingGates: [{ name: "example.com/quota" }] })],
    ["NotModelled", "resourceClaims", podSpec(1, "1Gi", { resourceClaims: [{ name: "gpu" }] })],
  ] as const)("a pod that is refused by %s is told so", ([rule, words, spec]) => {
    expect(planOf({ pods: [pod("web-0", spec)] }).unschedulable).toMatchObject([
      { causes: [{ rule }], reason: expect.stringContaining(words) },
    ]);
  });

  test("only one pod gets a ReadWriteOncePod claim", () => {
    const { persistentVolumes, persistentVolumeClaims } = boundVolume("disk", "disk.example.com", zone, "a");
    const claims = persistentVolumeClaims.map((claim) => ({
      ...claim,
      spec: { ...claim.spec, accessModes: ["ReadWriteOncePod"] },
    }));
    const plan = planOf({
      persistentVolumes,
      persistentVolumeClaims: claims,
      podGroups: [group("db", 2, podSpec(1, "1Gi", mounting("disk")))],
    });
    expect(plan.unschedulable).toMatchObject([{ reason: expect.stringContaining("ReadWriteOncePod") }]);
  });
});

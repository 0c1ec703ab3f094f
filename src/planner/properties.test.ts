import { expect, test } from "vitest";
import { snapshotOf } from "../inventory/snapshot.ts";
import { Checker } from "./checker.fixture.ts";
import { claimFor, now, planOf, whereIs } from "./cluster.fixture.ts";
import { plan } from "./plan.ts";
import {
  applied,
  arrivalsOf,
  type Cluster,
  keyOfPod,
  nodeOfLaunch,
  randomCluster,
  randomTypes,
} from "./random-cluster.fixture.ts";
import type { Plan } from "./result.ts";

const seeds = Array.from({ length: Number(process.env.PLANNER_SEEDS ?? 8) }, (_, seed) => seed);
const provisioned = (cluster: Cluster) => planOf(cluster, randomTypes, { mode: "provision" });

/** Lists every seed that fails, and what went wrong first with each. */
function forEverySeed(faultOf: (cluster: Cluster) => string | undefined): void {
  const faults = seeds.map((seed) => ({ seed, fault: faultOf(randomCluster(seed)) }));
  expect(faults.filter(({ fault }) => fault).map(({ seed, fault }) => `seed ${seed}: ${fault}`)).toEqual([]);
}

/** A running cluster that has lost a third of its pods. */
function thinned(cluster: Cluster): Cluster {
  const running = applied(cluster, provisioned(cluster));
  return { ...running, pods: running.pods.filter(({ spec }, index) => spec?.nodeName && index % 3 > 0) };
}

function placeAll(checker: Checker, arrivals: readonly { pod: string; node: string }[]): string | undefined {
  for (const { pod: key, node } of arrivals) {
    const pod = checker.cluster.pods.find((it) => keyOfPod(it) === key);
    const objection = pod ? checker.objection(pod, node) : "no such pod";
    if (!pod || objection) return `${key} on ${node}: ${objection}`;
    checker.place(pod, node);
  }
  return undefined;
}

function limitFault({ nodePools }: Cluster, { nodes }: Checker, { launch }: Plan): string | undefined {
  return nodePools.find(({ metadata: { name }, spec: { limits = {} } }) => {
    const own = nodes.filter(({ metadata }) => metadata.labels?.["karpenter.sh/nodepool"] === name);
    const cores = own.reduce((sum, { metadata }) => sum + Number(metadata.labels?.["example.com/cores"]), 0);
    const over = own.length > Number(limits.nodes ?? Infinity) || cores > Number(limits.cpu ?? Infinity);
    return over && launch.some(({ nodePool }) => nodePool === name);
  })?.metadata.name;
}

test("every placement passes the filters, every pod left out fails them on all nodes, and limits hold", () => {
  forEverySeed((cluster) => {
    const result = provisioned(cluster);
    const checker = new Checker(cluster, applied(cluster, result).nodes);
    const arrivals = arrivalsOf(result);
    if (new Set([...arrivals, ...result.unschedulable].map(({ pod }) => pod)).size !== cluster.pods.length)
      return "pods are missing";
    const left = cluster.pods.filter((pod) => result.unschedulable.some((it) => it.pod === keyOfPod(pod)));
    const hasPlace = () =>
      left.find((pod) => checker.nodes.some(({ metadata }) => !checker.objection(pod, metadata.name)));
    const unexplained = result.unschedulable.find(
      ({ causes }) => cluster.nodePools.length > causes.length && causes[0]?.rule !== "SchedulingGate",
    );
    return (
      placeAll(checker, arrivals) ??
      hasPlace()?.metadata.name ??
      limitFault(cluster, checker, result) ??
      unexplained?.reason
    );
  });
});

test("every fallback type holds the pods that were planned for the launch", () => {
  forEverySeed((cluster) => {
    const result = provisioned(cluster);
    const launch = result.launch.map((it) => {
      const type = randomTypes.find(({ name }) => name === it.fallbackTypes.at(-1));
      return type ? { ...it, instanceType: type.name, labels: { ...it.labels, ...type.labels } } : it;
    });
    const checker = new Checker(cluster, applied(cluster, { ...result, launch }).nodes);
    return placeAll(checker, arrivalsOf(result)) ?? limitFault(cluster, checker, result);
  });
});

test("planning again while the nodes start launches nothing more", () => {
  forEverySeed((cluster) => {
    const { launch, keep } = provisioned(cluster);
    const bound = applied(cluster, { ...provisioned(cluster), launch: [], keep });
    const nodeClaims = launch.flatMap((it) =>
      cluster.nodePools.filter(({ metadata }) => metadata.name === it.nodePool).map((pool) => claimFor(it, pool)),
    );
    return planOf({ ...bound, nodeClaims }, randomTypes, { mode: "provision" }).launch[0]?.pods.join();
  });
});

test("each step of a repack passes the filters and the limits, and leads to the end state", () => {
  let moved = 0;
  forEverySeed((seeded) => {
    const cluster = thinned(seeded);
    const result = planOf(cluster, randomTypes);
    const checker = new Checker(cluster, cluster.nodes);
    for (const step of result.steps) {
      const launch = [...result.launch, ...result.interim].filter(({ name }) => step.launch.includes(name));
      for (const it of launch) checker.add(nodeOfLaunch(it, cluster.nodePools, randomTypes));
      const overLimit = limitFault(cluster, checker, { ...result, launch });
      for (const name of step.remove) checker.remove(name);
      const fault =
        overLimit ??
        placeAll(
          checker,
          step.moves.map(({ pod, to }) => ({ pod, node: to })),
        );
      if (fault) return fault;
    }
    moved += result.steps.flatMap(({ moves }) => moves).length;
    const nodeOf = (key: string) => checker.placed.find(({ pod }) => keyOfPod(pod) === key)?.node.metadata.name;
    return cluster.pods.map(keyOfPod).find((key) => !nodeOf(key) || nodeOf(key) !== whereIs(result, key)?.name);
  });
  expect(moved).toBeGreaterThan(seeds.length);
});

test("a repack costs between its bound and what ran before, and changes nothing in its own result", () => {
  forEverySeed((seeded) => {
    const cluster = thinned(seeded);
    const result = planOf(cluster, randomTypes);
    const { before, after, lowerBound } = result.hourlyCost;
    if (lowerBound > after || after > before) return JSON.stringify(result.hourlyCost);
    return planOf(applied(cluster, result), randomTypes).steps[0]?.remove.join();
  });
});

test("a repack leaves out no pod that its end state has a place for", () => {
  forEverySeed((cluster) => {
    const result = planOf(cluster, randomTypes);
    return arrivalsOf(provisioned(applied(cluster, result)))[0]?.pod;
  });
});

test("the plan does not depend on the order of the input, and survives a structured clone", () => {
  forEverySeed((cluster) => {
    const reversed = Object.fromEntries(Object.entries(cluster).map(([kind, objects]) => [kind, objects.toReversed()]));
    const snapshot = structuredClone(snapshotOf(reversed, { instanceTypes: () => randomTypes.toReversed(), now }));
    const [one, other] = [planOf(cluster, randomTypes), structuredClone(plan(snapshot, { mode: "repack" }))];
    if (one.hourlyCost.lowerBound > one.hourlyCost.after) return "the bound is above the cost";
    return JSON.stringify(one) === JSON.stringify(other) ? undefined : "the plans differ";
  });
});

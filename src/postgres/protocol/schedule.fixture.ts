import { nextStep } from "./next-step.ts";
import type { Policy } from "./settings.ts";
import { type Decide, SimulatedCluster } from "./simulated-cluster.fixture.ts";

export interface Outcome {
  readonly seed: number;
  readonly lost: number;
  readonly recovered: boolean;
  readonly acknowledged: number;
  readonly timelines: number;
}

export function seeded(seed: number): () => number {
  let state = Math.imul(seed, 0x9e3779b1) | 1;
  return () => {
    state ^= state << 13;
    state ^= state >>> 17;
    state ^= state << 5;
    return (state >>> 0) / 2 ** 32;
  };
}

const zones = Object.fromEntries(Array.from({ length: 9 }, (_, serial) => [`amarre_${serial}`, [`${serial % 2}`]]));

/** Builds a Cluster, batters it for about 40 s of simulated time, heals everything and lets it recover. */
export function runSchedule(seed: number, decide: Decide = nextStep, durability?: Policy["durability"]): Outcome {
  const random = seeded(seed);
  const below = (limit: number): number => Math.floor(random() * limit);
  const size = 2 + below(3);
  const policy: Policy = {
    durability: durability ?? (random() < 0.7 ? "preferred" : "required"),
    acks: size > 2 && random() < 0.25 ? 2 : 1,
    failoverDelayMs: 0,
    mostCounted: random() < 0.15 ? 2 : undefined,
    domains: random() < 0.25 ? zones : undefined,
  };
  const cluster = new SimulatedCluster(size, policy, random, decide);
  const settle = (): boolean => {
    for (let ticks = 0; ticks < 400 && !(ticks > 2 && cluster.healthy); ticks++) cluster.tick(500);
    return cluster.healthy;
  };
  const heal = (): void => {
    for (const faults of [cluster.cuts, cluster.poweredOff, cluster.frozen, cluster.fenced]) faults.clear();
    cluster.operatorUp = true;
  };

  if (random() < 0.9) settle();
  cluster.stormy = true;
  let lost = 0;
  for (let ticks = 0; ticks < 80; ticks++) {
    if (random() < 0.04) heal();
    else if (random() < 0.16) injectFault(cluster, below);
    cluster.tick(100 + below(800));
    lost ||= cluster.lost;
  }
  heal();
  cluster.stormy = false;
  const recovered = settle();
  const { acknowledged, record } = cluster;
  return { seed, lost: lost || cluster.lost, recovered, acknowledged: acknowledged.length, timelines: record.timeline };
}

function injectFault(cluster: SimulatedCluster, below: (limit: number) => number): void {
  const { instances, record, policy } = cluster;
  const any = () => instances[below(instances.length)];
  const leader = instances.find(({ id }) => id === (record.election?.chosen ?? record.primary));
  const victim = below(2) === 0 ? leader : any();
  if (!victim) return;
  const cut = (others: readonly (string | undefined)[]): void => {
    for (const other of others) cluster.cuts.add(`${victim.id}>${other}`);
  };
  const faults = [
    () => victim.die(),
    () => {
      victim.die();
      cluster.poweredOff.add(victim);
    },
    () => victim.halt({ state: "stopped", crashed: true }),
    () => {
      if (victim.memory) victim.memory.stoppingSince ??= victim.now;
    },
    () => cluster.frozen.add(victim),
    () => cut(["api"]),
    () => cut([any()?.id]),
    () => cut(instances.map(({ id }) => id)),
    () => cut(["api", ...instances.map(({ id }) => id)]),
    () => {
      victim.now += below(20_000);
    },
    () => {
      for (const { id } of below(4) === 0 ? instances : [victim]) cluster.fenced.add(id);
    },
    () => cluster.askForSwitchover(victim.id),
    () => {
      cluster.operatorUp = !cluster.operatorUp;
    },
    () => {
      cluster.wanted = policy.acks + 1 + below(3);
    },
  ];
  faults[below(faults.length)]?.();
}

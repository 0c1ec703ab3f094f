import { Pooler } from "../../src/kinds/pooler.ts";
import { readOverview } from "../../src/postgres/overview.ts";
import { trueCondition } from "../../src/sdk/resource.ts";
import { eventually } from "../../src/testing/eventually.ts";
import type { Drill, Place, Roles, Undo } from "../../test/drill.fixture.ts";
import type { WritersOptions } from "../../test/writers.fixture.ts";

export interface Route extends WritersOptions {
  readonly label: string;
  readonly targetMs: number;
  readonly errorFree?: boolean;
}

export interface Scenario {
  readonly name: string;
  /** The only size that it applies to. */
  readonly instances?: number;
  readonly routes: readonly Route[];
  prepare?(drill: Drill): Promise<Undo>;
  /** Resolves once the Cluster has answered the fault. */
  strike(drill: Drill, roles: Roles): Promise<Undo | undefined>;
}

const readWrite = (targetMs: number): Route => ({ label: "-rw", targetMs });

const poolerName = "pooler";

const pooled = (timeoutMs: number): Route => ({
  label: `Pooler, ${timeoutMs / 1000} s time-out`,
  through: { service: poolerName },
  timeoutMs,
  targetMs: Infinity,
  errorFree: true,
});

async function addPooler({ client, key }: Drill): Promise<Undo> {
  const metadata = { ...key, name: poolerName };
  await client.create(Pooler, {
    metadata,
    spec: { cluster: { name: key.name }, pgbouncer: { poolMode: "transaction" } },
  });
  const isReady = async () => {
    const pooler = await client.get(Pooler, metadata);
    return pooler && trueCondition(pooler, "Ready");
  };
  await eventually("the Pooler to be Ready", isReady, { timeoutMs: 240_000 });
  return () => client.delete(Pooler, metadata);
}

/** Strikes at the primary, and waits for the next. */
const depose =
  (fault: (drill: Drill, primary: Place) => Promise<Undo | undefined>): Scenario["strike"] =>
  async (drill, { primary }) => {
    const undo = await fault(drill, primary);
    await eventually("a new primary", async () => (await drill.roles()).primary.name !== primary.name);
    return undo;
  };

const loseNode = depose((drill, primary) => drill.breakNode("kill", primary));

const switchOver: Scenario["strike"] = async (drill) => void (await drill.switchOver());

export const scenarios: readonly Scenario[] = [
  // Apart, since one route's refused logins would take the processor from the other's.
  { name: "switchover", routes: [{ label: "multi-host", through: "hosts", targetMs: 1000 }], strike: switchOver },
  { name: "switchover", routes: [readWrite(2000)], strike: switchOver },
  {
    name: "switchover-pooler",
    routes: [pooled(1000), pooled(10_000)],
    prepare: addPooler,
    strike: switchOver,
  },
  {
    name: "postgres-killed",
    routes: [readWrite(3000)],
    strike: depose(async (drill, primary) => void (await drill.killPostgres(primary))),
  },
  {
    name: "pod-deleted",
    routes: [readWrite(3000)],
    strike: depose(async (drill, primary) => void (await drill.deletePod(primary))),
  },
  { name: "node-lost", routes: [readWrite(8000)], strike: loseNode },
  {
    name: "node-lost-without-operator",
    routes: [readWrite(8000)],
    prepare: (drill) => drill.stopOperator(),
    strike: loseNode,
  },
  {
    name: "standby-lost",
    instances: 2,
    routes: [readWrite(8000)],
    async strike(drill, { standbys: [standby] }) {
      if (!standby) throw new Error("the Cluster has no standby");
      const undo = await drill.breakNode("kill", standby);
      const acks = async () => (await readOverview(drill.client, drill.key)).record.enabled.acks;
      await eventually("the standby to be dropped", async () => (await acks()) === 0);
      return undo;
    },
  },
];

import { snapshotOf } from "../../inventory/snapshot.ts";
import { claimAnnotations } from "../../kinds/node-claim.ts";
import { nodeLabels } from "../../kinds/node-labels.ts";
import { node, now, pod, podSpec, pool, smallTypes } from "../../planner/cluster.fixture.ts";
import { plan } from "../../planner/plan.ts";
import { decide } from "./decide.ts";
import { workloadsOf } from "./fleet.ts";
import { withMoves } from "./held-room.ts";
import { settingsOf } from "./settings.ts";

export const [small, medium, large] = smallTypes;
export const nowMs = now.getTime();
export const ago = (minutes) => new Date(nowMs - minutes * 60_000).toISOString();
export const met = (type, minutes = 60) => ({ type, status: "True", reason: type, lastTransitionTime: ago(minutes) });
export const drifted = { conditions: [met("Drifted", 5)] };
export const moving = (reason, phase, more = {}) => ({ move: { id: "a", reason, phase, since: ago(1), ...more } });

/** A Ready node and its claim, with a pod `NAME-N` for each number of cores. */
export function machine(
  name,
  type,
  cores = [],
  { metadata = {}, spec = {}, conditions = [], ready = true, labels = {}, ...status } = {},
) {
  const made = node(name, type, labels);
  const annotations = {
    [claimAnnotations.hourlyPrice]: String(type.offerings[0].hourlyPrice),
    ...metadata.annotations,
  };
  return {
    node: { ...made, status: { ...made.status, conditions: [{ type: "Ready", status: ready ? "True" : "False" }] } },
    claim: {
      metadata: { name, uid: name, labels: made.metadata.labels, creationTimestamp: ago(60), ...metadata, annotations },
      spec: { ...pool().spec.template.spec, ...spec },
      status: { nodeName: name, conditions: [met("Initialized"), ...conditions], ...status },
    },
    pods: cores.map((cpu, index) => pod(`${name}-${index}`, podSpec(cpu), name)),
  };
}

export const poolWith = (disruption, spec = {}) => pool("default", {}, { disruption, ...spec });

export function situation(
  machines,
  { nodePools = [pool()], pods = [], types = smallTypes, quietMinutes = 30, system, ...more } = {},
) {
  const all = [...machines.flatMap((each) => each.pods), ...pods];
  const members = machines.map(({ node, claim }) => ({
    name: node.metadata.name,
    node,
    claim,
    pods: workloadsOf(all.filter(({ spec }) => spec.nodeName === node.metadata.name)),
    activeAtMs: nowMs - quietMinutes * 60_000,
  }));
  const fleets = nodePools.map((pool) => ({
    pool,
    settings: settingsOf(pool, system),
    members: members.filter(({ claim }) => claim.metadata.labels[nodeLabels.nodePool] === pool.metadata.name),
  }));
  const objects = {
    nodePools,
    pods: all,
    nodes: machines.map(({ node }) => node),
    nodeClaims: machines.map(({ claim }) => claim),
    ...more,
  };
  return { fleets, snapshot: snapshotOf(withMoves(objects), { instanceTypes: () => types, now }) };
}

/** The decision, with each node that goes as `NAME REASON`, and each that stays with what holds it. */
export async function decided(machines, objects = {}, remembered = {}) {
  const { proposals, holds, surplus } = await decide(
    { ...situation(machines, objects), ...remembered },
    async (snapshot, options) => plan(snapshot, options),
  );
  const nodes = proposals.flatMap(({ nodes }) => nodes);
  return {
    going: nodes.map(({ member, reason, queued }) => `${member.name} ${queued ? "queued" : reason}`).sort(),
    launched: proposals.flatMap(({ launches }) =>
      launches.map(({ instanceType, capacityType }) => `${instanceType} ${capacityType}`),
    ),
    held: Object.fromEntries([...holds].map(([name, { reason }]) => [name, reason])),
    surplus: [...surplus].sort(),
    proposals,
    holds,
  };
}

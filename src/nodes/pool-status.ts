import type { InstanceType } from "../catalog/instance-type.ts";
import { NodeClaim } from "../kinds/node-claim.ts";
import { nodeLabels } from "../kinds/node-labels.ts";
import { NodePool } from "../kinds/node-pool.ts";
import { meets } from "../planner/requirements.ts";
import { type ConditionUpdate, type Controller, controller } from "../sdk/index.ts";
import { toQuantities, toResources } from "./amounts.ts";
import { type Market, marketKinds, nodeClassKinds } from "./market.ts";

/** Reports each pool's size, and whether it can launch anything. */
export function poolStatus(market: Market): Controller {
  return controller(NodePool, {
    reads: [NodeClaim, ...marketKinds],
    debounce: "250ms",
    async reconcile(pool, context) {
      const claims = context.list(NodeClaim, { labels: { [nodeLabels.nodePool]: pool.metadata.name } });
      const resources = {
        cpu: 0,
        memory: 0,
        ...toResources(claims.map(({ status }) => status?.capacity)),
        nodes: claims.length,
      };
      const reference = pool.spec.template.spec.nodeClassRef;
      const Ready = market.provider.serves(reference)
        ? readiness(pool, await market.typesFor(pool, reference, context))
        : {
            status: false,
            reason: "NodeClassNotServed",
            message: `spec.template.spec.nodeClassRef.kind: ${reference.kind} is not one of ${nodeClassKinds.map(({ kind }) => kind).join(", ")}`,
          };
      if (!Ready.status) context.event(Ready.reason, Ready.message ?? "", { warning: true });
      return { status: { nodes: claims.length, resources: toQuantities(resources) }, conditions: { Ready } };
    },
  });
}

function readiness({ spec }: NodePool, types: readonly InstanceType[]): ConditionUpdate {
  const offers = types.flatMap(({ labels, offerings }) =>
    offerings.map(({ zone, capacityType }) => ({
      ...labels,
      [nodeLabels.zone]: zone,
      [nodeLabels.capacityType]: capacityType,
    })),
  );
  const known = new Set(offers.flatMap((labels) => Object.keys(labels)));
  let left = offers;
  // Any other key is the pool's own label, which every node can be given.
  for (const requirement of spec.template.spec.requirements.filter(({ key }) => known.has(key))) {
    left = left.filter((labels) => meets([requirement], labels));
    const message = `no instance type on offer here meets spec.template.spec.requirements as far as ${requirement.key}`;
    if (left.length === 0) return { status: false, reason: "NoInstanceType", message };
  }
  const { expireAfter, terminationGracePeriod } = spec.template.spec;
  const idle = [
    ...(spec.disruption.consolidationPolicy === "WhenEmpty" ? [] : ["the consolidation of nodes that hold pods"]),
    ...(expireAfter === "Never" ? [] : ["expireAfter"]),
    ...(terminationGracePeriod ? ["terminationGracePeriod"] : []),
  ];
  const message = idle.length > 0 ? `Only empty nodes are removed. These have no effect: ${idle.join(", ")}.` : "";
  return { status: true, reason: "Ready", message };
}

/** Says of each node class what the provider makes of it. */
export function nodeClassStatus({ provider }: Market): Controller[] {
  return nodeClassKinds.map((kind) =>
    controller(kind, {
      reconcile: (nodeClass) => ({
        conditions: { Ready: { status: true, reason: "Ready", message: provider.remarks(nodeClass) } },
      }),
    }),
  );
}

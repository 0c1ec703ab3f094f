import { NodeClaim } from "../../kinds/node-claim.ts";
import { nodeLabels } from "../../kinds/node-labels.ts";
import { NodePool } from "../../kinds/node-pool.ts";
import { durationMs } from "../../kube/duration.ts";
import { Node } from "../../kube/generated/core.ts";
import { controller, only } from "../../sdk/index.ts";
import { nodeOf } from "../claims.ts";
import { holdsOn } from "../drain/holds.ts";
import { inParallel } from "../in-parallel.ts";
import { standingKinds } from "../standing.ts";
import { patienceOf } from "./patience.ts";
import { orderRemoval } from "./removal.ts";
import { repairSteps, unreadyForMs } from "./repair.ts";

/** Replaces a pool's nodes that stay not Ready. */
export const repair = controller(NodePool, {
  name: "repair",
  reads: [Node, ...standingKinds],
  writes: [only(NodeClaim, { verbs: ["status"] })],
  debounce: "1s",
  async reconcile(pool, context) {
    const { repairAfter } = patienceOf(pool);
    if (!repairAfter) return {};
    const nowMs = Date.now();
    const nodes = context
      .list(NodeClaim, { labels: { [nodeLabels.nodePool]: pool.metadata.name } })
      .flatMap((claim) => {
        const node = nodeOf(claim, context);
        if (node?.metadata.labels?.[nodeLabels.initialized] !== "true") return [];
        return { claim, node, unreadyForMs: unreadyForMs(node, nowMs), leaving: claim.status?.removal !== undefined };
      });
    const steps = repairSteps(nodes, durationMs(repairAfter));
    await inParallel(steps, async (step) => {
      const { claim, node } = step.node;
      const message = `Node ${node.metadata.name} has not been Ready for ${repairAfter}`;
      const blocked = (why: string): void =>
        context.event("RepairBlocked", `${message}, but ${why}`, { on: claim, warning: true });
      if (step.kind === "wait") return;
      if (step.kind === "brake")
        return blocked(`${step.unready} of the pool's ${nodes.length} nodes are down; look for a common cause`);
      // A machine that is only switched off or cut off comes back with its disks.
      const [volume] = holdsOn(claim, node, context).volumes;
      if (volume) return blocked(`it holds ${volume.object}. It is replaced once that volume's claim is deleted`);
      await orderRemoval(claim, { reason: "Unhealthy", message, deadlineMs: nowMs }, context);
    });
    const waits = steps.flatMap((step) => (step.kind === "wait" ? step.forMs : []));
    return waits.length > 0 ? { again: Math.min(...waits) } : {};
  },
});

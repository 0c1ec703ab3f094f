import { NodeClaim } from "../../kinds/node-claim.ts";
import { nodeLabels } from "../../kinds/node-labels.ts";
import { messageOf } from "../../kube/errors.ts";
import type { Notice } from "../../providers/provider.ts";
import { type Controller, loop, only } from "../../sdk/index.ts";
import type { Market } from "../market.ts";
import { isInterrupted, orderRemoval } from "./removal.ts";

/** Turns a provider's notices into removals with a deadline. */
export function interruptions(market: Market): Controller {
  return loop("interruptions", {
    writes: [only(NodeClaim, { verbs: ["status"] })],
    async run(context) {
      async function take({ providerId, deadlineMs, message }: Notice): Promise<void> {
        const [claim] = context.list(NodeClaim, { fields: { "status.providerID": providerId } });
        if (!claim || (isInterrupted(claim) && Date.parse(claim.status?.removal?.deadline ?? "") <= deadlineMs)) return;
        const { labels = {} } = claim.metadata;
        // The replacement must not be bought where capacity is being taken back.
        if (labels[nodeLabels.capacityType] === "spot") market.noteSoldOut([{ labels }]);
        const when = `${message} at ${new Date(deadlineMs).toISOString()}`;
        await orderRemoval(claim, { reason: "Interrupted", message: when, deadlineMs }, context);
        context.event("Interrupted", when, { on: claim, warning: true });
      }
      // Thrown, a failure would bring a back-off that can outlast a notice.
      await market.provider.receiveNotices(take, context.signal).catch((error: unknown) => {
        context.signal.throwIfAborted();
        context.log.warn({ error: messageOf(error) }, "could not take the provider's notices");
      });
      return { again: "1s" };
    },
  });
}

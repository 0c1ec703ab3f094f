import { NodeClaim } from "../kinds/node-claim.ts";
import { NodePool } from "../kinds/node-pool.ts";
import type { Provider } from "../providers/provider.ts";
import { type Operator, operator } from "../sdk/index.ts";
import { emptiness } from "./disrupt/controller.ts";
import { poolSize } from "./fixed/controller.ts";
import { lifecycleControllers } from "./lifecycle/controllers.ts";
import { Market, marketKinds } from "./market.ts";
import { nodeClassStatus, poolStatus } from "./pool-status.ts";
import { provisioning } from "./provision/controller.ts";
import type { Planner } from "./provision/planner-thread.ts";
import { surge } from "./surge/responder.ts";

export function nodesOperator(provider: Provider, planner: Planner): Operator {
  const market = new Market(provider);
  return operator(
    "amarre-nodes",
    [
      provisioning(market, planner),
      ...lifecycleControllers(market),
      emptiness,
      poolSize(market),
      surge,
      poolStatus(market),
      ...nodeClassStatus(market),
    ],
    { serves: [NodePool, NodeClaim, ...marketKinds] },
  );
}

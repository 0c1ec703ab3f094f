import { NodeClaim } from "../../kinds/node-claim.ts";
import { Pod } from "../../kube/generated/core.ts";
import { hasEnded } from "../../kube/pod.ts";
import type { Context, Stored } from "../../sdk/index.ts";
import { isResident } from "../pods.ts";

/** The pods of nodes that are under notice. There is no time to wait until they are pending before launching for them. */
export function displacedPods({ list }: Pick<Context<typeof NodeClaim | typeof Pod>, "list">): Stored<Pod>[] {
  return list(NodeClaim, { fields: { "status.removal.reason": "Interrupted" } })
    .flatMap(({ metadata, status }) =>
      metadata.deletionTimestamp && status?.nodeName ? list(Pod, { fields: { "spec.nodeName": status.nodeName } }) : [],
    )
    .filter((pod) => !isResident(pod) && !hasEnded(pod) && !pod.metadata.deletionTimestamp);
}

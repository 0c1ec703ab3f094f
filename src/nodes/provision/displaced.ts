import { claimAnnotations, NodeClaim } from "../../kinds/node-claim.ts";
import { Pod } from "../../kube/generated/core.ts";
import { hasEnded } from "../../kube/pod.ts";
import type { Context, Stored } from "../../sdk/index.ts";
import { isResident } from "../pods.ts";

type Reader = Pick<Context<typeof NodeClaim | typeof Pod>, "list">;

function underNotice({ list }: Reader): Stored<NodeClaim>[] {
  const interrupted = list(NodeClaim, { fields: { "status.removal.reason": "Interrupted" } });
  return interrupted.filter(({ metadata }) => metadata.deletionTimestamp);
}

/** The pods of nodes that are under notice. There is no time to wait until they are pending before launching for them. */
export function displacedPods(context: Reader): Stored<Pod>[] {
  return underNotice(context)
    .flatMap(({ status }) =>
      status?.nodeName ? context.list(Pod, { fields: { "spec.nodeName": status.nodeName } }) : [],
    )
    .filter((pod) => !isResident(pod) && !hasEnded(pod) && !pod.metadata.deletionTimestamp);
}

export const isNoticeAnswered = ({ metadata }: NodeClaim): boolean =>
  metadata.annotations?.[claimAnnotations.noticeAnswered] !== undefined;

/** Their drains wait to learn which pods have a new node coming. */
export const unansweredNotices = (context: Reader): Stored<NodeClaim>[] =>
  underNotice(context).filter((claim) => !isNoticeAnswered(claim));

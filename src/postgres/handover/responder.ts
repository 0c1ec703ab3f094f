import { Cluster } from "../../kinds/cluster.ts";
import { clusterLabels, clusterPhases } from "../../kinds/cluster-names.ts";
import { PersistentVolumeClaim, Pod } from "../../kube/generated/core.ts";
import { type Controller, only, responder } from "../../sdk/index.ts";
import { ours } from "../controller/kinds.ts";
import { clusterOf, responderName } from "./requests.ts";
import { siteKinds, volumeSiteOf } from "./sites.ts";

const retryAfter = "2m";

/**
 * Answers for the database pods. The Cluster's own controller makes the move and says in `status.moves` how it stands,
 * so that one writer decides on a Cluster. Only that nothing remains on the node is judged here, from the node's side.
 */
export const postgresResponder: Controller = responder(responderName, {
  reads: [Cluster, only(Pod, { selector: ours }), only(PersistentVolumeClaim, { selector: ours }), ...siteKinds],
  async respond(
    {
      metadata,
      spec: {
        pod: { name },
        nodeName,
      },
    },
    context,
  ) {
    const pod = context.get(Pod, name) ?? (await context.fetch(Pod, name));
    if (pod && pod.metadata.labels?.[clusterLabels.instanceName] !== name) {
      return { refused: `the pod ${name} is not an instance of a Cluster`, retryAfter: "1h" };
    }
    const claims = context.list(PersistentVolumeClaim, { labels: { [clusterLabels.instanceName]: name } });
    const pinned = claims.some((claim) => volumeSiteOf(claim, context).node === nodeName);
    if (pod?.spec?.nodeName !== nodeName && !pinned) return { completed: `nothing of ${name} remains on ${nodeName}` };

    const { status } = context.get(Cluster, clusterOf(name)) ?? {};
    const move = status?.moves?.find(({ handover }) => handover === metadata.uid);
    if (move) return move.refused ? { refused: move.message, retryAfter } : { working: move.message };
    if (status?.phase === clusterPhases.unrecoverable) {
      return { refused: `the Cluster is unrecoverable: ${status.phaseReason}`, retryAfter };
    }
    return { working: `${name} has yet to leave ${nodeName}` };
  },
});

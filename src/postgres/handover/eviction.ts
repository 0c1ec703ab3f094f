import { Cluster } from "../../kinds/cluster.ts";
import { clusterLabels } from "../../kinds/cluster-names.ts";
import { isPaused } from "../../kinds/cluster-operations.ts";
import { Pod } from "../../kube/generated/core.ts";
import { only, validator } from "../../sdk/index.ts";
import { ours } from "../controller/kinds.ts";
import { evictionAllowed, moveAnnotations } from "./annotations.ts";
import { clusterOf, evictionLapseMs } from "./requests.ts";

const renewalMs = evictionLapseMs / 8;

/**
 * Notes on a database pod that somebody wants it evicted, which starts a move, and has them try again meanwhile.
 * When the operator is down, the Cluster's disruption budget decides alone.
 */
export const evictionWebhook = validator(Pod, {
  subresource: "eviction",
  operations: ["CREATE"],
  failurePolicy: "Ignore",
  timeout: "2s",
  // An Eviction does not carry its pod's labels.
  matchConditions: [{ name: "numbered", expression: "request.name.matches('-[0-9]+$')" }],
  reads: [Cluster],
  writes: [only(Pod, { selector: ours, verbs: ["patch"] })],
  async validate(_, { name, dryRun, get, patch }) {
    const pod = get(Pod, name);
    if (dryRun || !pod?.spec?.nodeName || pod.metadata.deletionTimestamp) return;
    const { labels = {}, annotations = {} } = pod.metadata;
    const cluster = labels[clusterLabels.instanceName] === name ? get(Cluster, clusterOf(name)) : undefined;
    if (!cluster || cluster.metadata.deletionTimestamp || cluster.spec.enablePDB === false) return;
    if (isPaused(cluster)) return;
    const answer = annotations[moveAnnotations.evictionAnswer];

    const now = new Date();
    if (!(Math.abs(now.getTime() - Date.parse(annotations[moveAnnotations.evictionAttempted] ?? "")) < renewalMs)) {
      const attempt = { [moveAnnotations.evictionAttempted]: now.toISOString() };
      await patch(Pod, pod, { metadata: { annotations: attempt } }, { blind: true });
    }
    if (answer === evictionAllowed) return;
    const progress = answer === undefined ? "" : `: ${answer}`;
    return { code: 429, refuse: `${name} first hands over to another node, so keep trying${progress}` };
  },
});

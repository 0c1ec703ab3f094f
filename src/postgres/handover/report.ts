import type { Cluster } from "../../kinds/cluster.ts";
import type { Context } from "../../sdk/index.ts";
import type { Move } from "./next-move.ts";

type Entries = NonNullable<Cluster["status"]>["moves"];

/** The Cluster's `status.moves`, with an Event for each step that is new. */
export function reportMoves(cluster: Cluster, moves: readonly Move[], { event }: Pick<Context, "event">): Entries {
  const before = cluster.status?.moves ?? [];
  const entries = moves.map(({ request: { instance, node, cause, handover }, step }) => ({
    instance: instance.name,
    node,
    cause,
    handover,
    refused: step.do === "refuse" || undefined,
    message: step.why,
  }));
  for (const { instance, node, cause, refused = false, message } of entries) {
    const earlier = before.find((entry) => entry.instance === instance);
    if (earlier?.message === message) continue;
    const begins = !earlier || earlier.refused;
    if (refused) event("MoveRefused", `${instance} stays on ${node}: ${message}`, { warning: true });
    else if (begins) event("MoveStarted", `${instance} is to leave ${node} (${cause}): ${message}`);
    else event("Moving", `${instance} is to leave ${node}: ${message}`);
  }
  for (const { instance, node, refused } of before) {
    if (refused || entries.some((entry) => entry.instance === instance)) continue;
    event("MoveEnded", `${instance} has left ${node}, or is no longer asked to`);
  }
  return entries.length > 0 ? entries : undefined;
}

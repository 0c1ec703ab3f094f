import { disruptedTaint } from "../../kinds/node-labels.ts";
import { queuedTaint } from "../../kinds/node-move.ts";
import { Node, type Taint } from "../../kube/generated/core.ts";
import type { Context, Stored } from "../../sdk/index.ts";

export function taintedSinceMs(node: Node | undefined, { key }: Taint): number | undefined {
  const taint = node?.spec?.taints?.find((each) => each.key === key);
  return taint && (Date.parse(taint.timeAdded ?? "") || 0);
}

/** Leaves the node with `wanted` and none other of `among`. Other taints stay, also one that is added meanwhile. */
export async function setMoveTaint(
  node: Stored<Node> | undefined,
  wanted: Taint | undefined,
  { patch }: Pick<Context<never, typeof Node>, "patch">,
  among: readonly Taint[] = [disruptedTaint, queuedTaint],
): Promise<void> {
  const before = node?.spec?.taints ?? [];
  const kept = before.filter(({ key }) => key === wanted?.key || !among.some((ours) => ours.key === key));
  const isMissing = wanted && taintedSinceMs(node, wanted) === undefined;
  if (!node || (!isMissing && kept.length === before.length)) return;
  const taints = isMissing ? [...kept, { ...wanted, timeAdded: new Date().toISOString() }] : kept;
  await patch(Node, node, { spec: { taints } });
}

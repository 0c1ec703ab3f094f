import type { Resources } from "../../catalog/instance-type.ts";
import type { NodeClaim } from "../../kinds/node-claim.ts";
import type { NodePool } from "../../kinds/node-pool.ts";
import type { Purchase } from "../../providers/provider.ts";
import type { Stored } from "../../sdk/index.ts";
import { toResources } from "../amounts.ts";

/**
 * Holds pools to their limits where the money is spent. A plan cannot: it does not know which of a claim's types will
 * be bought. While a launch is under way, it counts as the most that it may buy.
 */
export class Limits {
  /** By pool, then by the claim's UID. Kept until the claim's status has the machine's capacity. */
  readonly #reserved = new Map<string, Map<string, Resources>>();

  /** The purchases that fit, with room set aside for any one of them. Undefined if other launches must end first. */
  reserve(
    claim: Stored<NodeClaim>,
    purchases: readonly Purchase[],
    pool: NodePool,
    claims: readonly Stored<NodeClaim>[],
  ): Purchase[] | undefined {
    const earlier = this.#reserved.get(pool.metadata.name);
    const reserved = new Map<string, Resources>();
    const others = claims.filter(({ metadata }) => metadata.uid !== claim.metadata.uid);
    for (const { metadata, status } of others) {
      const amounts = !status?.capacity && earlier?.get(metadata.uid);
      if (amounts) reserved.set(metadata.uid, amounts);
    }
    const launched = others.flatMap(({ status }) => (status?.capacity ? { ...status.capacity, nodes: 1 } : []));
    const used = [toResources(launched), ...reserved.values()];
    const room = Object.entries(toResources([pool.spec.limits])).map(
      ([name, limit]) => [name, used.reduce((left, amounts) => left - (amounts[name] ?? 0), limit)] as const,
    );
    const usage = ({ type }: Purchase, name: string): number => (name === "nodes" ? 1 : (type.capacity[name] ?? 0));
    const fitting = purchases.filter((each) => room.every(([name, left]) => usage(each, name) <= Math.max(0, left)));
    if (fitting[0] !== purchases[0] && reserved.size > 0) return undefined;
    const most = room.map(([name]) => [name, Math.max(0, ...fitting.map((each) => usage(each, name)))]);
    this.#reserved.set(pool.metadata.name, reserved.set(claim.metadata.uid, Object.fromEntries(most)));
    return fitting;
  }
}

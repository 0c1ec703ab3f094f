import type { PartitionSide } from "../faults.ts";
import { gateway, ports } from "../network.ts";

const table = "ip amarre-partition";

/** What is dropped as it comes in, and as it goes out. The gateway's address also serves DNS and images. */
const dropped: Record<PartitionSide, readonly [incoming: string, outgoing: string]> = {
  all: ["", ""],
  api: [`ip saddr ${gateway} tcp sport ${ports.api}`, `ip daddr ${gateway} tcp dport ${ports.api}`],
  nodes: [`ip saddr != ${gateway}`, `ip daddr != ${gateway}`],
};

/** One nftables transaction, for the node's own network, that sets a partition or ends it. Packets vanish unanswered. */
export function partitionRules(from: PartitionSide | undefined): string {
  const cleared = [`add table ${table}`, `delete table ${table}`];
  if (!from) return cleared.join("; ");
  const [incoming, outgoing] = dropped[from];
  return [
    ...cleared,
    `add table ${table}`,
    // Outside kube-proxy's translations, so that these see the addresses on the wire.
    `add chain ${table} incoming { type filter hook prerouting priority -400; }`,
    `add chain ${table} outgoing { type filter hook postrouting priority 400; }`,
    `add rule ${table} incoming iifname eth0 ${incoming} drop`,
    `add rule ${table} outgoing oifname eth0 ${outgoing} drop`,
  ].join("; ");
}

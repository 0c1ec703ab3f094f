import type { Order } from "./control.ts";
import type { Faults, PartitionSide } from "./faults.ts";
import type { Fleet } from "./fleet.ts";
import { systemNodeName } from "./machine-server.ts";
import type { Machines } from "./machines.ts";

const sides: Record<PartitionSide, string> = { all: "everything", api: "the API server", nodes: "the other nodes" };

/** Carries out what `amarre lab` asks for, and says what was done. */
export function obey(order: Order, fleet: Fleet, { host, faults }: Machines): Promise<string> {
  return fleet.inTurn(order.node, async () => {
    const names = [...(host.simulated ? [] : [systemNodeName]), ...fleet.list().map(({ name }) => name)];
    if (names.includes(order.node)) return inflict(order, faults);
    const some = names.slice(0, 10).join(", ") + (names.length > 10 ? ", …" : "");
    throw new Error(`the embedded cluster has no node ${order.node}; it has ${some || "none"}`);
  });
}

async function inflict(order: Order, faults: Faults): Promise<string> {
  const { node } = order;
  switch (order.action) {
    case "kill":
      await faults.kill(node);
      return `${node} has lost power`;
    case "freeze":
      await faults.freeze(node);
      return `${node} is frozen`;
    case "partition":
      await faults.partition(node, order.from);
      return `${node} is cut off from ${sides[order.from]}`;
    case "heal":
      await faults.heal(node);
      return `${node} is running and connected`;
  }
}

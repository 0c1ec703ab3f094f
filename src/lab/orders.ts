import type { ControlPlane } from "../control-plane/servers.ts";
import type { Order } from "./control.ts";
import type { Faults, PartitionSide } from "./faults.ts";
import type { Fleet } from "./fleet.ts";
import { systemNodeName } from "./machine-server.ts";
import type { Machines } from "./machines.ts";
import { waitFor } from "./wait.ts";

const sides: Record<PartitionSide, string> = { all: "everything", api: "the API server", nodes: "the other nodes" };

/** Carries out what `amarre lab` asks for, and says what was done. */
export async function obey(order: Order, fleet: Fleet, machines: Machines, plane: ControlPlane): Promise<string> {
  if (order.action === "upgrade") {
    await machines.upgrade(order.version, () => plane.upgrade(order.version));
    return `the control plane runs Kubernetes ${order.version}`;
  }
  const check = (): void => {
    const names = [...(machines.host.simulated ? [] : [systemNodeName]), ...fleet.list().map(({ name }) => name)];
    if (names.includes(order.node)) return;
    const some = names.slice(0, 10).join(", ") + (names.length > 10 ? ", …" : "");
    throw new Error(`the embedded cluster has no node ${order.node}; it has ${some || "none"}`);
  };
  if (order.action === "interrupt") {
    check();
    return interrupt(order, fleet);
  }
  return fleet.inTurn(order.node, async () => {
    check();
    return inflict(order, machines.faults);
  });
}

async function interrupt({ node, noticeMs, wait }: Order & { action: "interrupt" }, fleet: Fleet): Promise<string> {
  if (node === systemNodeName) throw new Error(`${node} runs Amarre itself, and nothing would replace it`);
  await fleet.interrupt(node, new Date(Date.now() + noticeMs));
  const { cutOffAt = "" } = fleet.get(node) ?? {};
  if (!wait) return `${node} has been given notice: it loses its power and its disks at ${cutOffAt}`;
  await waitFor(`${node} to go`, () => fleet.get(node) === undefined, noticeMs + 120_000);
  const leftSeconds = Math.round((Date.parse(cutOffAt) - Date.now()) / 1000);
  return leftSeconds > 0
    ? `${node} was drained and removed with ${leftSeconds} s of its notice left`
    : `${node} has lost its power and its disks`;
}

async function inflict(order: Exclude<Order, { action: "interrupt" | "upgrade" }>, faults: Faults): Promise<string> {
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

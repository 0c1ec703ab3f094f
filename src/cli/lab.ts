import { Command, Option } from "commander";
import type { Order } from "../lab/control.ts";
import { type PartitionSide, partitionSides } from "../lab/faults.ts";

async function send(order: Order): Promise<void> {
  const [{ sendOrder }, { findHome }] = await Promise.all([import("../lab/control.ts"), import("../lab/home.ts")]);
  console.error(await sendOrder(findHome(), order));
}

const nodeCommand = (name: string, description: string): Command =>
  new Command(name).description(description).argument("<node>", "the Node's name");

const kill = nodeCommand("kill", "Cut a node's power, and keep its disks").action((node: string) =>
  send({ action: "kill", node }),
);

const freeze = nodeCommand("freeze", "Stop every process of a node, as if it hung").action((node: string) =>
  send({ action: "freeze", node }),
);

const partition = nodeCommand("partition", "Drop a node's packets, while it runs on")
  .addOption(
    new Option("--from <side>", "everything, the API server alone, or the other nodes alone")
      .choices(partitionSides)
      .default("all"),
  )
  .action((node: string, { from }: { readonly from: PartitionSide }) => send({ action: "partition", node, from }));

const heal = nodeCommand("heal", "Undo kill, freeze and partition").action((node: string) =>
  send({ action: "heal", node }),
);

export const labCommand = new Command("lab")
  .description("Break the embedded cluster's nodes, to see what happens")
  .addCommand(kill)
  .addCommand(freeze)
  .addCommand(partition)
  .addCommand(heal);

import { Command, InvalidArgumentError, Option } from "commander";
import { durationMs } from "../kube/duration.ts";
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

const longestNoticeMs = 3_600_000;

function noticeMsOf(text: string): number {
  const noticeMs = /^(\d+[smh])+$/.test(text) ? durationMs(text) : Number.NaN;
  if (noticeMs <= longestNoticeMs) return noticeMs;
  throw new InvalidArgumentError("Give a duration of at most 1h, such as 30s or 2m.");
}

const interrupt = nodeCommand("interrupt", "Give a node a spot notice, and then take its machine and disks away")
  .addOption(new Option("--notice <duration>", "the time until then").argParser(noticeMsOf).default(30_000, "30s"))
  .option("--no-wait", "return once the notice is given")
  .action((node: string, { notice, wait }: { readonly notice: number; readonly wait: boolean }) =>
    send({ action: "interrupt", node, noticeMs: notice, wait }),
  );

const upgrade = new Command("upgrade")
  .description("Take the control plane to a newer Kubernetes; the nodes follow")
  .option("--kubernetes-version <version>", "the default is the next minor version")
  .action(async (flags: { readonly kubernetesVersion?: string }) => {
    const [lab, { findHome }] = await Promise.all([import("../lab/upgrade.ts"), import("../lab/home.ts")]);
    console.error(await lab.upgrade(findHome(), { ...flags, onProgress: console.error }));
  });

export const labCommand = new Command("lab")
  .description("Break the embedded cluster's nodes, or upgrade it, to see what happens")
  .addCommand(kill)
  .addCommand(freeze)
  .addCommand(partition)
  .addCommand(heal)
  .addCommand(interrupt)
  .addCommand(upgrade);

import { Command } from "commander";
import { type PlanFlags, withPlanFlags } from "./plan/flags.ts";

export const explainCommand = withPlanFlags(new Command("explain"), ["table", "json", "yaml"])
  .description("Say where a pod would go or why it waits, and why a node stays or goes")
  .argument("<pod/NAME|node/NAME...>", "a pod, also as pod/NAMESPACE/NAME, or a node")
  .addHelpText(
    "after",
    `
Examples:
  amarre explain pod/web-0 -f manifests/
  amarre explain node/ip-10-0-3-17.ec2.internal

Exits with 2 if the pod has no place.`,
  )
  .action(async (words: readonly string[], flags: PlanFlags) => {
    const { printExplanation } = await import("./plan/print.ts");
    if (!(await printExplanation(words.join("/"), flags))) process.exitCode = 2;
  });

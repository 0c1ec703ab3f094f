import { Command, Option } from "commander";
import { durationMs } from "../../kube/duration.ts";

export interface ClusterFlags {
  readonly namespace?: string;
  readonly context?: string;
  readonly kubeconfig?: string;
}

/** Adds the argument that names a Cluster, and the flags that find it. */
export function clusterCommand(command: Command | string): Command {
  return (typeof command === "string" ? new Command(command) : command)
    .argument("<cluster>", "the Cluster's name")
    .option("-n, --namespace <name>", "its namespace")
    .option("--kubeconfig <file>", "the kubeconfig to use")
    .option("--context <name>", "the context to use");
}

export interface WaitFlags extends ClusterFlags {
  readonly wait: boolean;
  readonly timeout: string;
}

export function waiting(command: Command, timeout = "10m"): Command {
  return command
    .option("--no-wait", "return as soon as the request is made")
    .option("--timeout <duration>", "how long to wait; the request stands after that", timeout);
}

export function waitOptions({ wait, timeout }: WaitFlags) {
  return { timeoutMs: wait ? durationMs(timeout) : undefined, tell: console.error };
}

export function outputOption(): Option {
  return new Option("-o, --output <format>", "the format").choices(["table", "json", "yaml"]).default("table");
}

export async function connect(flags: ClusterFlags) {
  return (await import("../../kube/client.ts")).Client.connect(flags);
}

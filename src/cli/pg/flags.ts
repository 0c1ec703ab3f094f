import { Command } from "commander";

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

export async function connect(flags: ClusterFlags) {
  return (await import("../../kube/client.ts")).Client.connect(flags);
}

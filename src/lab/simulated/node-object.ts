import type { Resources } from "../../catalog/instance-type.ts";
import { defaultKubernetesVersion } from "../../control-plane/toolchain.ts";
import type { Node, NodeCondition } from "../../kube/generated/core.ts";
import type { DraftOf } from "../../kube/kind.ts";
import { fromBytes, fromMilli } from "../../kube/quantity.ts";
import type { Machine } from "../../providers/local/machine-api.ts";

/** The Node that a kubelet on this machine would register. */
export function nodeOf(machine: Machine, address: string, now: Date): DraftOf<typeof Node> {
  const { name, taints, providerId } = machine;
  const [architecture, operatingSystem] = [
    machine.labels["kubernetes.io/arch"] ?? "amd64",
    machine.labels["kubernetes.io/os"] ?? "linux",
  ];
  const labels = {
    ...machine.labels,
    "kubernetes.io/hostname": name,
    "kubernetes.io/arch": architecture,
    "kubernetes.io/os": operatingSystem,
  };
  return {
    metadata: { name, labels },
    spec: { providerID: providerId, taints },
    status: {
      capacity: quantities(machine.capacity),
      allocatable: quantities({ ...machine.capacity, ...machine.allocatable }),
      conditions: healthyConditions(now),
      addresses: [
        { type: "InternalIP", address },
        { type: "Hostname", address: name },
      ],
      nodeInfo: {
        architecture,
        operatingSystem,
        osImage: "Simulated: no container runs",
        containerRuntimeVersion: "simulated://1",
        kubeletVersion: `v${machine.kubernetesVersion ?? defaultKubernetesVersion}`,
        kubeProxyVersion: "",
        kernelVersion: "",
        machineID: "",
        systemUUID: "",
        bootID: "",
      },
    },
  };
}

export function healthyConditions(now: Date): NodeCondition[] {
  const times = { lastHeartbeatTime: now.toISOString(), lastTransitionTime: now.toISOString() };
  return [
    { type: "MemoryPressure", status: "False", reason: "KubeletHasSufficientMemory", ...times },
    { type: "DiskPressure", status: "False", reason: "KubeletHasNoDiskPressure", ...times },
    { type: "PIDPressure", status: "False", reason: "KubeletHasSufficientPID", ...times },
    { type: "Ready", status: "True", reason: "KubeletReady", message: "the node is simulated", ...times },
  ];
}

export function addressOfNode(node: Node): string | undefined {
  return node.status?.addresses?.find(({ type }) => type === "InternalIP")?.address;
}

function quantities(resources: Resources): Record<string, string> {
  const written = Object.entries(resources).map(([name, amount]) => {
    if (name === "cpu") return [name, fromMilli(Math.floor(amount))];
    const inBytes = /^(memory$|ephemeral-storage$|hugepages-)/.test(name);
    return [name, (inBytes ? fromBytes : String)(Math.floor(amount))];
  });
  // 110 is the kubelet's default.
  return { pods: "110", ...Object.fromEntries(written) };
}

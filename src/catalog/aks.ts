import type { AKSNodeClass } from "../kinds/aks-node-class.ts";
import { type Machine, numberFact } from "./catalog.ts";
import { GiB, gpus, MiB, type NodeShape, type OfferingMarks } from "./node-shape.ts";

type Settings = AKSNodeClass["spec"];

const priorityLabel = "kubernetes.azure.com/scalesetpriority";
/** As in Standard_NC24ads_A100_v4: family N, subfamily C, 24 cores, features a, d and s, an A100, version 4. */
const sizeName =
  /^Standard_(?<family>[A-Z])(?<subfamily>[A-Z]*)[\d-]+(?<features>[a-z]*)(?:_(?<accelerator>[A-Z]\w*?))?(?:_cc|_\d+)?(?:_v(?<version>\d+))?$/;

/** AKS makes no node of a smaller size. */
export function runsAks({ cores, memoryMiB }: Machine): boolean {
  return cores >= 2 && memoryMiB >= 2048;
}

export function aksShape(machine: Machine, settings: Settings = {}): NodeShape {
  const { cores, memoryMiB } = machine;
  const pods = settings.maxPods ?? numberFact(machine, "max-pods") ?? 250;
  const diskBytes = (settings.osDiskSizeGB ?? 128) * GiB;
  const manufacturer = gpuManufacturer(machine);
  const coresBetween = (from: number, to: number) => Math.max(0, Math.min(cores, to) - from);
  return {
    labels: labelsOf(machine, manufacturer, settings),
    capacity: {
      cpu: Math.round(cores * 1000),
      memory: memoryMiB * MiB,
      "ephemeral-storage": diskBytes,
      pods,
      ...gpus(manufacturer, numberFact(machine, "gpu-count")),
    },
    reserved: {
      cpu: 60 + 40 * coresBetween(1, 2) + 20 * coresBetween(2, 4) + 10 * coresBetween(4, cores),
      memory: (Math.min(20 * pods + 50, memoryMiB / 4) + 100) * MiB,
      "ephemeral-storage": Math.ceil(diskBytes / 10),
    },
    // Most series take two data disks a core, up to 32.
    attachLimits: { "disk.csi.azure.com": numberFact(machine, "max-data-disks") ?? Math.min(2 * cores, 32) },
  };
}

export const aksMarks: OfferingMarks = (zone, capacityType) => {
  const priority = capacityType === "spot" ? "spot" : "regular";
  const labels = {
    [priorityLabel]: priority,
    "kubernetes.azure.com/priority": priority,
    "topology.disk.csi.azure.com/zone": zone,
  };
  return priority === "spot"
    ? { labels, taints: [{ key: priorityLabel, value: "spot", effect: "NoSchedule" }] }
    : { labels };
};

function gpuManufacturer(machine: Machine): string | undefined {
  // The devices of the NP series are FPGAs.
  if (!numberFact(machine, "gpu-count") || machine.name.startsWith("Standard_NP")) return undefined;
  return machine.facts["gpu-manufacturer"] ?? (/NV\d+as_v4|_(V\d{3}|MI\d+X?)_/.test(machine.name) ? "amd" : "nvidia");
}

function labelsOf(machine: Machine, manufacturer: string | undefined, settings: Settings): Record<string, string> {
  const { family, subfamily = "", features = "", accelerator, version } = sizeName.exec(machine.name)?.groups ?? {};
  const labels: Record<string, string> = {
    "karpenter.azure.com/sku-name": machine.name,
    "karpenter.azure.com/sku-cpu": String(machine.cores),
    "karpenter.azure.com/sku-memory": String(machine.memoryMiB),
    "karpenter.azure.com/sku-gpu-count": manufacturer ? (machine.facts["gpu-count"] ?? "0") : "0",
    "kubernetes.azure.com/sku-cpu": String(machine.cores),
    "kubernetes.azure.com/sku-memory": String(machine.memoryMiB),
    "kubernetes.azure.com/os-sku": settings.imageFamily === "AzureLinux" ? "AzureLinux" : "Ubuntu",
  };
  if (family) {
    labels["karpenter.azure.com/sku-family"] = family;
    labels["karpenter.azure.com/sku-series"] = `${family}${subfamily}${features}${version ? `_v${version}` : ""}`;
    labels["karpenter.azure.com/sku-version"] = version ?? "1";
    labels["karpenter.azure.com/sku-storage-premium-capable"] = String(features.includes("s") || subfamily === "S");
  }
  if (manufacturer) labels["karpenter.azure.com/sku-gpu-manufacturer"] = manufacturer;
  const gpuName = machine.facts["gpu-name"] ?? accelerator;
  if (manufacturer && gpuName) labels["karpenter.azure.com/sku-gpu-name"] = gpuName;
  if (settings.fipsMode === "FIPS") labels["kubernetes.azure.com/fips_enabled"] = "true";
  return labels;
}

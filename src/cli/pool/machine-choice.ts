import { runsAks } from "../../catalog/aks.ts";
import { builtInCatalog, type Catalog, type Machine, numberFact, regionOf } from "../../catalog/catalog.ts";
import { cloudOf } from "../../catalog/instance-types.ts";
import { editDistance } from "../../inventory/nearest.ts";
import { AKSNodeClass } from "../../kinds/aks-node-class.ts";
import { EC2NodeClass } from "../../kinds/ec2-node-class.ts";
import { nodeLabels } from "../../kinds/node-labels.ts";
import type { NodeClassRef, NodePool } from "../../kinds/node-pool.ts";
import { groupOf } from "../../kube/kind.ts";
import { nodeClassKinds } from "../../nodes/market.ts";
import type { PoolSettings } from "./flags.ts";

const defaultSizes = { azure: "Standard_D2s_v5", aws: "m5.large" };
const longestSize = 63;

/** The node class and the requirements of a new pool. */
export function machineChoice(
  settings: PoolSettings,
): Pick<NodePool["spec"]["template"]["spec"], "nodeClassRef" | "requirements"> {
  const named = settings.nodeClass === undefined ? undefined : classNamed(settings.nodeClass);
  const ofClass = named && cloudOf(named);
  const size = settings.nodeVmSize ?? defaultSizes[ofClass ?? "azure"];
  const catalog = builtInCatalog(ofClass ?? (size.includes(".") ? "aws" : "azure"));
  const machine = machineNamed(size, catalog);
  const { apiVersion, kind } = catalog.cloud === "aws" ? EC2NodeClass : AKSNodeClass;
  const zones = [
    ...new Set(settings.zones?.flatMap((each) => each.split(",")).map((zone) => zoneNamed(zone, catalog))),
  ];
  const oneOf = (key: string, values: string[]) =>
    values.length > 0 ? [{ key, operator: "In", values } as const] : [];
  return {
    nodeClassRef: named ?? { group: groupOf(apiVersion), kind, name: "default" },
    requirements: [
      ...oneOf(nodeLabels.instanceType, [machine.name]),
      ...oneOf(nodeLabels.capacityType, [settings.priority === "Spot" ? "spot" : "on-demand"]),
      ...oneOf(nodeLabels.zone, zones),
    ],
  };
}

function classNamed(text: string): NodeClassRef {
  const [, kindName = "", name = ""] = /^(\w+)\/([a-z0-9.-]+)$/.exec(text) ?? [];
  const found = nodeClassKinds.find(({ kind }) => kind.toLowerCase() === kindName.toLowerCase());
  if (found) return { group: groupOf(found.apiVersion), kind: found.kind, name };
  throw new Error(
    `--node-class: write KIND/NAME, where KIND is one of ${nodeClassKinds.map(({ kind }) => kind).join(", ")}`,
  );
}

function machineNamed(size: string, { cloud, machines }: Catalog): Machine {
  if (size.length > longestSize) throw new Error(`--node-vm-size: a size has at most ${longestSize} characters`);
  const plain = (name: string): string => name.toLowerCase().replace(/^standard_/, "");
  const offered = cloud === "azure" ? machines.filter(runsAks) : machines;
  const isMeant = ({ name }: Machine): boolean => plain(name) === plain(size);
  const found = offered.find(isMeant);
  if (found) return found;
  // A retired size, such as Standard_NC6, is the start of the names of its successors.
  const distance = ({ name }: Machine): number =>
    plain(name).startsWith(plain(size)) && !/\d/.test(plain(name)[plain(size).length] ?? "")
      ? 0
      : editDistance(plain(size), plain(name));
  const near = offered
    .map((machine) => ({ machine, distance: distance(machine) }))
    .sort((a, b) => a.distance - b.distance)
    .slice(0, 3);
  const fault = machines.some(isMeant) ? "is too small for a node" : "is not a known size";
  throw new Error(
    `--node-vm-size: ${JSON.stringify(size)} ${fault}; the nearest are ${near.map(({ machine }) => described(machine)).join(", ")}`,
  );
}

function described(machine: Machine): string {
  const gpus = numberFact(machine, "gpu-count");
  return `${machine.name} (${machine.cores} CPU, ${Number((machine.memoryMiB / 1024).toFixed(1))} GiB${gpus ? `, ${gpus} GPU` : ""})`;
}

function zoneNamed(text: string, { zones }: Catalog): string {
  const zone = /^\d$/.test(text) ? zones[Number(text) - 1] : regionOf(text) && text;
  if (zone) return zone;
  throw new Error(
    `--zones: ${JSON.stringify(text)} is not a number from 1 to ${zones.length}, or a name such as ${zones[0]}`,
  );
}

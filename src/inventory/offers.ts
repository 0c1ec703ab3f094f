import { builtInCatalog, type Catalog, type Cloud } from "../catalog/catalog.ts";
import type { InstanceType } from "../catalog/instance-type.ts";
import { cloudOf, instanceTypesFor } from "../catalog/instance-types.ts";
import { AKSNodeClass } from "../kinds/aks-node-class.ts";
import { EC2NodeClass } from "../kinds/ec2-node-class.ts";
import { LocalNodeClass } from "../kinds/local-node-class.ts";
import { nodeLabels } from "../kinds/node-labels.ts";
import { NodeOverlay } from "../kinds/node-overlay.ts";
import { NodePool } from "../kinds/node-pool.ts";
import { Node } from "../kube/generated/core.ts";
import type { Labels } from "../kube/selector.ts";
import { type Inventory, nameOf } from "./inventory.ts";
import { didYouMean } from "./nearest.ts";
import type { ClusterObjects, SnapshotOptions } from "./snapshot.ts";
import { locate, poolZones } from "./zones.ts";

export interface Offers extends Pick<SnapshotOptions, "instanceTypes" | "priceOf"> {
  readonly catalogs: readonly Catalog[];
}

const classField = ["spec", "template", "spec", "nodeClassRef"];
const typeKeys = [nodeLabels.instanceType, "beta.kubernetes.io/instance-type", "karpenter.azure.com/sku-name"];

/** The cloud that an input without a NodePool seems to be for. */
export function likelyCloud(inventory: Inventory): Cloud {
  const onAzure = ({ spec, metadata }: Node) =>
    spec?.providerID?.startsWith("azure:") || /^standard_/i.test(metadata.labels?.[nodeLabels.instanceType] ?? "");
  return inventory.all(AKSNodeClass).length > 0 || inventory.all(Node).some(onAzure) ? "azure" : "aws";
}

/** What each pool can buy and what running nodes cost, from the chosen catalogue or else from each pool's own. */
export function offersFor(inventory: Inventory, objects: ClusterObjects, chosen: Catalog | undefined): Offers {
  const classes = [EC2NodeClass, AKSNodeClass, LocalNodeClass].flatMap((kind) => inventory.all(kind));
  const overlays = inventory.all(NodeOverlay);
  const zonesIn = new Map<Catalog, readonly string[]>();
  const built = new Map<string, readonly InstanceType[]>();
  const byPool = new Map<string, readonly InstanceType[]>();

  for (const pool of objects.nodePools ?? []) {
    const { metadata, spec } = pool.spec.template;
    const catalog = chosen ?? builtInCatalog(cloudOfPool(pool, inventory));
    if (!zonesIn.has(catalog)) {
      const { region, zones } = locate(objects, catalog);
      zonesIn.set(catalog, zones);
      if (region && catalog.region && region !== catalog.region) {
        inventory.warnings.add(
          `the cluster is in ${region}, but the prices are those of ${catalog.region}; give your own with --catalog FILE`,
        );
      }
    }
    const className = `${spec.nodeClassRef.kind}/${spec.nodeClassRef.name}`;
    const nodeClass = classes.find((candidate) => nameOf(candidate) === className);
    if (!nodeClass && classes.length > 0 && inventory.all(NodePool).includes(pool)) {
      inventory.warnings.add(
        "missing node classes",
        () => `${inventory.about(pool, [...classField, "name"])}: the input has no ${className}, so its defaults apply`,
      );
    }
    const own = poolZones(pool);
    const zones = own.length > 0 ? own : zonesIn.get(catalog);
    const poolLabels = { ...metadata?.labels, [nodeLabels.nodePool]: pool.metadata.name };
    const key = JSON.stringify([className, zones, overlays.length > 0 && poolLabels]);
    const types =
      built.get(key) ?? instanceTypesFor(spec.nodeClassRef, { nodeClass, overlays, poolLabels, catalog, zones });
    built.set(key, types);
    byPool.set(pool.metadata.name, types);
    warnOfUnknownNames(pool, types, catalog, inventory);
  }
  const catalogs = [...zonesIn.keys()];
  return {
    catalogs,
    instanceTypes: (pool) => byPool.get(pool.metadata.name) ?? [],
    priceOf: pricer(catalogs, overlays),
  };
}

function cloudOfPool(pool: NodePool, inventory: Inventory): Cloud {
  const { nodeClassRef } = pool.spec.template.spec;
  const cloud = cloudOf(nodeClassRef);
  if (cloud) return cloud;
  const field = inventory.about(pool, [...classField, "kind"]);
  throw new Error(
    `${field}: there are no built-in prices for ${nodeClassRef.kind}; use EC2NodeClass or AKSNodeClass, or pass --catalog`,
  );
}

function warnOfUnknownNames(pool: NodePool, types: readonly InstanceType[], catalog: Catalog, inventory: Inventory) {
  for (const [index, { key, operator, values = [] }] of pool.spec.template.spec.requirements.entries()) {
    const warn = (field: string, message: string) => {
      const path = ["spec", "template", "spec", "requirements", index, field];
      inventory.warnings.add(
        "names that the catalogue lacks",
        () => `${inventory.about(pool, path)}: catalogue ${catalog.name} ${message}`,
      );
    };
    if (/^karpenter\.(k8s\.aws|azure\.com)\//.test(key) && !types.some(({ labels }) => key in labels)) {
      warn(
        "key",
        `does not know ${key}${didYouMean(key, new Set(types.flatMap(({ labels }) => Object.keys(labels))))}`,
      );
    } else if (operator === "In" && typeKeys.includes(key)) {
      const names = new Set(types.map(({ name }) => name));
      for (const name of values)
        if (!names.has(name)) warn("values", `has no price for ${name}, so it is not launched`);
    } else if (operator === "In" && key === nodeLabels.capacityType && values.includes("spot")) {
      if (!catalog.machines.some(({ prices }) => prices.spot !== undefined))
        warn("values", "has no spot prices, so no spot node is planned");
    }
  }
}

/** Prices a node that no pool made, from the labels that its cloud gave it. */
function pricer(
  catalogs: readonly Catalog[],
  overlays: readonly NodeOverlay[],
): (labels: Labels) => number | undefined {
  const known = new Map<string, number | undefined>();
  const lookUp = (name: string, zone: string, capacityType: string) => {
    for (const catalog of catalogs) {
      const machines = catalog.machines.filter((machine) => machine.name.toLowerCase() === name);
      const [type] = instanceTypesFor({ kind: "" }, { catalog: { ...catalog, machines }, overlays, zones: [zone] });
      if (type) return type.offerings.find((offering) => offering.capacityType === capacityType)?.hourlyPrice;
    }
    return undefined;
  };
  return (labels) => {
    const name =
      typeKeys
        .map((key) => labels[key])
        .find(Boolean)
        ?.toLowerCase() ?? "";
    const zone = labels[nodeLabels.zone] ?? "";
    const marks = [nodeLabels.capacityType, "eks.amazonaws.com/capacityType", "kubernetes.azure.com/scalesetpriority"];
    const capacityType = marks.some((key) => labels[key]?.toLowerCase() === "spot") ? "spot" : "on-demand";
    const key = `${name} ${zone} ${capacityType}`;
    if (!known.has(key)) known.set(key, lookUp(name, zone, capacityType));
    return known.get(key);
  };
}

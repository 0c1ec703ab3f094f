import { nodeLabels } from "../kinds/node-labels.ts";
import type { NodeOverlay } from "../kinds/node-overlay.ts";
import { toUnits } from "../kube/quantity.ts";
import { allows } from "../kube/requirement.ts";
import type { Labels } from "../kube/selector.ts";
import type { InstanceType, Offering } from "./instance-type.ts";

type Spec = NodeOverlay["spec"];

/**
 * The heaviest overlay that names a price sets an offering's price, and the heaviest that names a resource sets its
 * amount. Of equal weights, the name that comes first wins.
 */
export function withOverlays(
  types: readonly InstanceType[],
  overlays: readonly NodeOverlay[],
  poolLabels: Labels,
): readonly InstanceType[] {
  if (overlays.length === 0) return types;
  const specs = overlays
    .toSorted((a, b) => (b.spec.weight ?? 0) - (a.spec.weight ?? 0) || (a.metadata.name < b.metadata.name ? -1 : 1))
    .map(({ spec }) => spec);
  return types.map((type) => {
    const matches = ({ requirements }: Spec, offering: Offering) =>
      requirements.every((requirement) => {
        const { key } = requirement;
        if (key === nodeLabels.zone) return allows(requirement, offering.zone);
        if (key === nodeLabels.capacityType) return allows(requirement, offering.capacityType);
        return allows(requirement, offering.labels?.[key] ?? type.labels[key] ?? poolLabels[key]);
      });
    const added = Object.fromEntries(
      specs
        .filter((spec) => spec.capacity && type.offerings.some((offering) => matches(spec, offering)))
        .reverse()
        .flatMap((spec) => Object.entries(spec.capacity ?? {}).map(([name, amount]) => [name, toUnits(amount)])),
    );
    return {
      ...type,
      capacity: { ...type.capacity, ...added },
      allocatable: { ...type.allocatable, ...added },
      offerings: type.offerings.map((offering) => {
        const spec = specs.find((spec) => (spec.price ?? spec.priceAdjustment) && matches(spec, offering));
        return spec ? { ...offering, hourlyPrice: repriced(offering.hourlyPrice, spec) } : offering;
      }),
    };
  });
}

function repriced(listPrice: number, { price, priceAdjustment = "0" }: Spec): number {
  if (price !== undefined) return Number(price);
  const change = Number.parseFloat(priceAdjustment) * (priceAdjustment.endsWith("%") ? listPrice / 100 : 1);
  return Math.max(0, Number((listPrice + change).toFixed(8)));
}

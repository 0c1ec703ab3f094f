import { kubernetesVersionAnnotation } from "../../kinds/node-labels.ts";
import type { NodePool } from "../../kinds/node-pool.ts";
import { minorsAhead } from "../../kube/version.ts";
import type { Member } from "./state.ts";

/** Compares as many numbers as both have: 1.34 is neither ahead of 1.34.3 nor behind it. */
function isAhead(version: string, other: string): boolean {
  const patchOf = (each: string): number => Number(each.split(".")[2]);
  return (minorsAhead(version, other) || patchOf(version) - patchOf(other)) > 0;
}

/** Kubernetes' policy on version skew, and no downgrade. */
export function checkVersion(
  { metadata }: NodePool,
  controlPlane: string,
  members: readonly Pick<Member, "name" | "kubernetesVersion">[],
): void {
  const pin = metadata.annotations?.[kubernetesVersionAnnotation];
  if (pin === undefined) return;
  const flag = `--kubernetes-version: ${pin}`;
  if (isAhead(pin, controlPlane))
    throw new Error(`${flag} is ahead of the control plane's ${controlPlane}; upgrade that first`);
  if (minorsAhead(controlPlane, pin) > 3)
    throw new Error(`${flag} is more than three minor versions behind the control plane's ${controlPlane}`);
  const newer = members.find(({ kubernetesVersion }) => kubernetesVersion && isAhead(kubernetesVersion, pin));
  if (newer)
    throw new Error(`${flag} is behind the ${newer.kubernetesVersion} of ${newer.name}; add a new pool to go back`);
}

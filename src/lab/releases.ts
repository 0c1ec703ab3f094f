import { defaultKubernetesVersion } from "../control-plane/toolchain.ts";
import { minorOf, newestOf, plainVersion } from "../kube/version.ts";

/** The releases of Kubernetes that the embedded cluster runs: one of each minor version, oldest first. */
export const releases: readonly string[] = ["1.33.4", defaultKubernetesVersion];

/** The release that `--kubernetes-version` names. */
export function releaseOf(text: string): string {
  const release = newestOf(releases, plainVersion(text) ?? "");
  if (release) return release;
  const known = releases.map((each) => `${minorOf(each)} (${each})`).join(" and ");
  throw new Error(`--kubernetes-version: the embedded cluster runs ${known}, not ${JSON.stringify(text)}`);
}

/** The last of the versions that a control plane has run. */
export const currentOf = (versions: readonly string[]): string => versions.at(-1) ?? defaultKubernetesVersion;

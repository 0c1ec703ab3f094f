/** Kubernetes versions as people write them: `1.33`, or `1.33.4`. */

/** The numbers of a version as a server or a user gives it, such as `v1.33.4-eks-1`. Undefined if it is none. */
export function plainVersion(text: string): string | undefined {
  return /^v?(\d{1,3}\.\d{1,3}(?:\.\d{1,4})?)(?:[-+].*)?$/.exec(text)?.[1];
}

export const minorOf = (version: string): string => version.split(".").slice(0, 2).join(".");

/** By how many minor versions `version` is ahead of `other`. */
export function minorsAhead(version: string, other: string): number {
  const rank = (each: string): number => {
    const [major = 0, minor = 0] = each.split(".").map(Number);
    return major * 1000 + minor;
  };
  return rank(version) - rank(other);
}

/** `1.33.4` is a `1.33` and a `1.33.4`. */
export const isOfVersion = (version: string, wanted: string): boolean => `${version}.`.startsWith(`${wanted}.`);

export function newestOf(versions: readonly string[], wanted: string): string | undefined {
  return versions
    .filter((version) => isOfVersion(version, wanted))
    .sort((a, b) => a.localeCompare(b, "en", { numeric: true }))
    .at(-1);
}

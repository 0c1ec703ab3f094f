import { findExecutable } from "./program.ts";

/** A package's name in each family of distributions. Debian's stands in for those left out. */
export interface PackageNames {
  readonly apt: string;
  readonly dnf?: string;
  readonly pacman?: string;
  readonly zypper?: string;
}

/** The sentence that tells the user how to install a package on this host. */
export function installCommand({ apt, dnf = apt, pacman = apt, zypper = apt }: PackageNames): string {
  const commands = [
    ["apt-get", `install ${apt}`],
    ["dnf", `install ${dnf}`],
    ["pacman", `-S ${pacman}`],
    ["zypper", `install ${zypper}`],
  ] as const;
  const command = commands.find(([installer]) => findExecutable(installer));
  return command ? `Install it with: sudo ${command.join(" ")}` : `Install your distribution's ${apt} package`;
}

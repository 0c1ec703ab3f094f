const flags = new Set([
  ...["defaults", "ro", "rw", "sync", "dirsync", "nodev", "noexec", "nosuid"],
  ...["noatime", "nodiratime", "relatime", "strictatime", "lazytime"],
  ...["inode32", "inode64", "largeio", "nolargeio", "nodiscard", "wsync"],
  ...["noquota", "usrquota", "grpquota", "prjquota", "uquota", "gquota", "pquota"],
]);
const settings = /^(allocsize|logbufs|logbsize)=\d{1,10}[kmg]?$/;

/**
 * Options outside the list either instruct mount(8) itself (`offset`, `bind`), put data at risk (`norecovery`,
 * `nouuid`) or hand the reserved space back to the host (`discard`).
 */
export function unsupportedMountOption(options: readonly string[]): string | undefined {
  return options.flatMap((option) => option.split(",")).find((option) => !flags.has(option) && !settings.test(option));
}

/**
 * The layout of Amarre's image. Everything under `runtimeDirectory` works from any path in any glibc image:
 *
 *     tini       a static init
 *     ld.so      the dynamic loader
 *     lib/       the libraries that node needs
 *     node
 *     app/       the bundles of dist/app
 */
export const runtimeDirectory = "/opt/amarre";

/** The command that runs a bundle of dist/app under tini, from the runtime at `directory`. */
export function bundleCommand(
  bundle: string,
  directory = runtimeDirectory,
  nodeFlags: readonly string[] = [],
): string[] {
  const node = [`${directory}/ld.so`, "--library-path", `${directory}/lib`, `${directory}/node`];
  return [`${directory}/tini`, "--", ...node, ...nodeFlags, `${directory}/app/${bundle}.mjs`];
}

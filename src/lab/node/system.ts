/** A node's operating system: a read-only /usr that all nodes share. Nothing else of the host is visible in a node. */
import { existsSync } from "node:fs";
import { join } from "node:path";
import {
  cacheFolder,
  type FetchOptions,
  findCniPlugins,
  findProgram,
  type Program,
  type ProgramName,
} from "../../control-plane/toolchain.ts";
import { copyOf, type Files, linkOrCopy } from "../../image/files.ts";
import { installed, shellSystem } from "../../image/programs.ts";

export const trustedAuthorities = "/usr/share/ca-certificates.crt";
const programs = [
  ...(["containerd", "ctr", "containerd-shim-runc-v2", "runc", "nft"] as const),
  ...(["mount", "umount", "losetup", "blkid", "tini-static"] as const),
];
const cniPlugins = ["ptp", "host-local", "loopback"];
const hostAuthorities = [
  "/etc/ssl/certs/ca-certificates.crt",
  "/etc/pki/tls/certs/ca-bundle.crt",
  "/etc/ssl/ca-bundle.pem",
];

export async function findPrograms(
  names: readonly ProgramName[],
  options: FetchOptions,
): Promise<Record<string, Program>> {
  const found: Record<string, Program> = {};
  for (const name of names) found[name] = await findProgram(name, options);
  return found;
}

/** Fetches what is missing from the cache. */
export async function systemFiles(options: FetchOptions = {}): Promise<Files> {
  const found = await findPrograms(programs, options);
  const cni = await findCniPlugins(options);
  const plugins = Object.fromEntries(cniPlugins.map((name) => [name, { path: join(cni, name) }]));
  const authorities = [process.env.SSL_CERT_FILE ?? "", ...hostAuthorities].find(existsSync);
  return {
    ...(await shellSystem(await findProgram("busybox", options))),
    ...(await installed({ ...found, ...plugins })),
    ...(authorities && { [trustedAuthorities]: copyOf(authorities) }),
  };
}

/** Holds a folder for each version, with its kubelet and kube-proxy. */
export const kubernetesFolder = "/usr/lib/kubernetes";

/** Adds a version that has been fetched to the system under `root`. Running nodes see it at once. */
export async function installKubernetes(root: string, kubernetesVersion: string): Promise<void> {
  for (const name of ["kubelet", "kube-proxy"] as const) {
    const { path } = await findProgram(name, { kubernetesVersion });
    await linkOrCopy(path, join(root, kubernetesFolder, kubernetesVersion, name), cacheFolder());
  }
}

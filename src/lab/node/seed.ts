/** Images are unpacked once, by a containerd of their own. Each new node gets hard links to the result. */
import { existsSync } from "node:fs";
import { copyFile, mkdir, readdir, rename, rm } from "node:fs/promises";
import { dirname, join } from "node:path";
import { run } from "../../control-plane/run.ts";
import type { Image } from "../../image/image.ts";
import { gateway, ports } from "../network.ts";
import type { PoweredNode } from "./power.ts";

const containerdRoot = "var/lib/containerd";

/** `boot` switches on a node that runs only containerd, on the disk that it is given. */
export async function prepareSeed(
  seed: string,
  images: readonly Image[],
  boot: (disk: string) => Promise<PoweredNode>,
): Promise<void> {
  if (existsSync(seed)) return;
  const disk = `${seed}.disk`;
  await rm(disk, { recursive: true, force: true });
  const node = await boot(disk);
  try {
    for (const { manifest } of images) {
      const name = `${gateway}:${ports.registry}/seed@${manifest.digest}`;
      await node.exec("ctr", ["--namespace", "k8s.io", "images", "pull", "--plain-http", name]);
    }
  } finally {
    await node.powerOff();
  }
  await rename(join(disk, containerdRoot), seed);
  await rm(disk, { recursive: true });
}

export async function plantSeed(seed: string, disk: string): Promise<void> {
  const root = join(disk, containerdRoot);
  await mkdir(dirname(root), { recursive: true });
  // Blobs and unpacked layers never change. cp keeps the owners and modes of folders.
  await run("cp", ["--archive", "--link", seed, root]);
  for (const plugin of await readdir(seed)) {
    for (const database of (await readdir(join(seed, plugin))).filter((name) => name.endsWith(".db"))) {
      await rm(join(root, plugin, database));
      await copyFile(join(seed, plugin, database), join(root, plugin, database));
    }
  }
}

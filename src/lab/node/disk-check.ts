import { statfs } from "node:fs/promises";

/** By the kernel's magic number. overlayfs cannot keep its upper layer on these. */
const unfit = new Map([
  [0x794c7630, "overlayfs"],
  [0x6969, "NFS"],
  [0x01021997, "9p"],
  [0x65735546, "a FUSE file system"],
  [0xf15f, "eCryptfs"],
]);

export async function checkNodeDisk(folder: string): Promise<void> {
  const kind = unfit.get((await statfs(folder)).type);
  if (kind) throw new Error(`${folder} is on ${kind}, which cannot hold containers; set AMARRE_HOME to a local disk`);
}

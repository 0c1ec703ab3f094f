/**
 * The data folder, format 1:
 *
 *     format                   "1"
 *     volumes/ID/disk.xfs      a whole XFS filesystem
 *     volumes/ID/claim         namespace/name of the claim that it was made for
 *     volumes/ID/restored      if it began as a snapshot, that snapshot's ID
 *     snapshots/ID/disk.xfs    a sparse copy of a volume's file
 *     snapshots/ID/taken       when it was taken, as an RFC 3339 time
 *     scratch/                 what is half made or half erased; emptied at start
 *
 * A folder enters and leaves `volumes` or `snapshots` by one rename, so whatever is found there is complete.
 */

import { mkdir, readdir, readFile, rename, rm, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { flush, unlessMissing } from "../../kube/files.ts";
import { VolumeError } from "../volume-error.ts";

const format = "1";
export const diskFile = "disk.xfs";

export const restoredFile = "restored";

export function folderOf(root: string, what: "volume" | "snapshot", id: string): string {
  if (!/^[a-z0-9][a-z0-9-]{0,127}$/.test(id)) {
    const shown = JSON.stringify(id.slice(0, 140));
    throw new VolumeError("Invalid", `the ${what} id ${shown} is not 1 to 128 lower-case letters, digits and dashes`);
  }
  return join(root, `${what}s`, id);
}

export async function prepareLayout(root: string): Promise<void> {
  await mkdir(root, { recursive: true, mode: 0o700 });
  const marker = join(root, "format");
  const found = await unlessMissing(readFile(marker, "utf8"));
  if (found === undefined) {
    await writeFile(`${marker}.new`, `${format}\n`, { flush: true });
    await rename(`${marker}.new`, marker);
  } else if (found.trim() !== format) {
    const shown = JSON.stringify(found.trim().slice(0, 20));
    throw new Error(`${marker} says ${shown}, and this Amarre reads format ${format}; run the version that wrote it`);
  }
  for (const folder of ["volumes", "snapshots", "scratch"]) {
    await mkdir(join(root, folder), { recursive: true, mode: 0o700 });
  }
  for (const left of await readdir(join(root, "scratch"))) await rm(join(root, "scratch", left), { recursive: true });
  await flush(root);
  await flush(dirname(root));
}

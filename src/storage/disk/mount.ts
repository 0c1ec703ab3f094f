import { mkdir } from "node:fs/promises";
import { join } from "node:path";
import { exists } from "../../kube/files.ts";
import { restoredFile } from "./layout.ts";
import { mountAt } from "./mount-table.ts";
import type { RunProgram } from "./program.ts";
import type { HeldVolume } from "./store.ts";

export async function mount(run: RunProgram, args: readonly string[]): Promise<void> {
  await run("mount", ["--no-mtab", "--internal-only", ...args]);
}

export async function unmount(run: RunProgram, path: string): Promise<void> {
  while (await mountAt(path)) await run("umount", ["--no-mtab", "--internal-only", "--no-canonicalize", path]);
}

/**
 * With `loop`, mount(8) reuses the file's device if it has one, and otherwise makes one that clears itself on its last
 * close. So no crash leaks a device, and no file is mounted through two.
 */
export async function mountVolume(
  run: RunProgram,
  { folder, file }: HeldVolume,
  path: string,
  options: readonly string[] = [],
): Promise<void> {
  // A restored volume has the UUID of its original, and XFS refuses to mount one UUID twice.
  const twin = (await exists(join(folder, restoredFile))) ? ["nouuid"] : [];
  await mkdir(path, { recursive: true, mode: 0o750 });
  await mount(run, ["--types", "xfs", "--options", ["loop", ...twin, ...options].join(","), file, path]);
}

import { rename, writeFile } from "node:fs/promises";
import { dirname } from "node:path";
import { flush } from "../../kube/files.ts";

/** No reader sees half of it. */
export async function replaceFile(path: string, text: string): Promise<void> {
  await writeFile(`${path}.new`, text, { mode: 0o600 });
  await rename(`${path}.new`, path);
}

/** It survives a power cut once this resolves. */
export async function writeDurably(path: string, text: string): Promise<void> {
  await writeFile(`${path}.new`, text, { mode: 0o600 });
  await flush(`${path}.new`);
  await renameDurably(`${path}.new`, path);
}

export async function renameDurably(from: string, to: string): Promise<void> {
  await rename(from, to);
  await flush(dirname(to));
}

import { documentsOf } from "./files/documents.ts";
import { readSources, type Source } from "./files/source.ts";
import type { Inventory } from "./inventory.ts";

export function addSource(inventory: Inventory, source: Source): void {
  for (const document of documentsOf(source, inventory.warnings)) inventory.add(document);
}

/** Adds the objects in files, folders and `-`. Of two with one name, the later counts. */
export async function readFiles(inventory: Inventory, paths: readonly string[]): Promise<void> {
  const before = inventory.documents;
  for await (const source of readSources(paths)) addSource(inventory, source);
  // A command that failed at the head of a pipe must not pass for a cluster that costs nothing.
  if (inventory.documents === before) {
    throw new Error(`${paths.map((path) => (path === "-" ? "stdin" : path)).join(", ")}: no Kubernetes objects found`);
  }
}

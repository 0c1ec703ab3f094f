import type { Access } from "../store/bucket.ts";
import { Folder } from "../store/folder.ts";

const opened = new Map<string, Folder>();
/** The Cluster's own archive, and the one that it follows or starts from. */
const mostOpen = 3;

/** One client for each store and set of keys, so that connections and tokens are used again. */
export async function folderFor(access: Access): Promise<Folder> {
  const key = JSON.stringify(access);
  const folder = opened.get(key) ?? (await Folder.open(access));
  opened.delete(key);
  opened.set(key, folder);
  for (const old of [...opened.keys()].slice(0, -mostOpen)) opened.delete(old);
  return folder;
}

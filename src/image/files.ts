import {
  chmod,
  constants,
  copyFile,
  link,
  mkdir,
  readdir,
  readlink,
  realpath,
  rename,
  stat,
  symlink,
  writeFile,
} from "node:fs/promises";
import { dirname, join, posix, sep } from "node:path";

export type Entry =
  | { readonly type: "directory"; readonly mode?: number; readonly owner?: number }
  | { readonly type: "link"; readonly target: string }
  | { readonly type: "text"; readonly text: string }
  | { readonly type: "copy"; readonly source: string; readonly relocate?: Relocation };

/** An install path that is written inside a file, and what it becomes. */
export interface Relocation {
  readonly from: string;
  readonly to: string;
}

/** A file system, by absolute path. Parent directories are implied. */
export type Files = Readonly<Record<string, Entry>>;

export const text = (...lines: readonly string[]): Entry => ({ type: "text", text: `${lines.join("\n")}\n` });
export const linkTo = (target: string): Entry => ({ type: "link", target });
export const copyOf = (source: string): Entry => ({ type: "copy", source });

/** Every entry and implied directory, parents first, in an order that no locale changes. */
export function entriesOf(files: Files): [path: string, entry: Entry][] {
  const all = new Map(Object.entries(files));
  for (const path of Object.keys(files)) {
    if (!path.startsWith("/") || posix.normalize(path) !== path) throw new Error(`${path} is not an absolute path`);
    for (let parent = posix.dirname(path); parent !== "/"; parent = posix.dirname(parent)) {
      if (!all.has(parent)) all.set(parent, { type: "directory" });
      if (all.get(parent)?.type !== "directory") throw new Error(`${path} lies under ${parent}, which is no directory`);
    }
  }
  return [...all].sort(([a], [b]) => (a < b ? -1 : 1));
}

/** The files and links under `source`, placed at `target`. `keep` sees paths relative to `source`. */
export async function treeOf(
  source: string,
  target: string,
  { keep = () => true, relocate }: { keep?: (path: string) => boolean; relocate?: Relocation } = {},
): Promise<Files> {
  const files: Record<string, Entry> = {};
  const visit = async (folder: string): Promise<void> => {
    for (const child of await readdir(join(source, folder), { withFileTypes: true })) {
      const path = posix.join(folder, child.name);
      if (!keep(path)) continue;
      const [from, to] = [join(source, path), posix.join(target, path)];
      if (child.isDirectory()) await visit(path);
      else if (child.isSymbolicLink()) files[to] = linkTo(await readlink(from));
      else if (child.isFile()) files[to] = { type: "copy", source: from, ...(relocate && { relocate }) };
    }
  };
  await visit("");
  return files;
}

/** Writes files into an empty folder. Those from `cache` share their storage with it, so mount them read-only. */
export async function writeFiles(files: Files, root: string, cache: string): Promise<void> {
  await mkdir(root, { recursive: true });
  await chmod(root, 0o755);
  for (const [name, entry] of entriesOf(files)) {
    const path = join(root, name);
    if (entry.type === "link") await symlink(entry.target, path);
    else if (entry.type === "text") await writeFile(path, entry.text);
    else if (entry.type === "copy") await linkOrCopy(entry.source, path, cache);
    else {
      await mkdir(path);
      await chmod(path, entry.mode ?? 0o755);
    }
  }
}

/** Only a file of `cache` is hard-linked: through a link, a `chown -R` of the target would reach the host's own libc. */
export async function linkOrCopy(source: string, target: string, cache: string): Promise<void> {
  await mkdir(dirname(target), { recursive: true });
  const [file, linkable] = await Promise.all([realpath(source), realpath(cache).catch(() => cache)]);
  if (file.startsWith(linkable + sep)) await link(file, target).catch(() => copyWhole(file, target));
  else await copyWhole(file, target);
}

/** The copy appears whole or not at all. */
export async function copyWhole(source: string, target: string): Promise<void> {
  const partial = `${target}.partial`;
  await copyFile(source, partial, constants.COPYFILE_FICLONE);
  await chmod(partial, plainMode((await stat(source)).mode));
  await rename(partial, target);
}

/** Without the umask or the set-user-ID bit that a file had. */
export const plainMode = (mode: number): number => (mode & 0o100 ? 0o755 : 0o644);

/** Rewrites an install path as conda does: freely in text, and within each NUL-padded string of a binary. */
export function relocated(content: Buffer, { from, to }: Relocation): Buffer {
  if (!content.includes(from)) return content;
  const [before, after] = [Buffer.from(from).toString("latin1"), Buffer.from(to).toString("latin1")];
  const rewrite = (part: Buffer) => Buffer.from(part.toString("latin1").split(before).join(after), "latin1");
  if (!content.includes(0)) return rewrite(content);
  const result = Buffer.from(content);
  for (let start = content.indexOf(from); start >= 0; ) {
    const terminator = content.indexOf(0, start);
    const end = terminator < 0 ? content.length : terminator;
    const value = rewrite(content.subarray(start, end));
    const grownEnd = start + value.length;
    if (grownEnd > end && (grownEnd >= content.length || content.subarray(end, grownEnd + 1).some(Boolean)))
      throw new Error(`there is no room to turn ${from} into ${to} inside a program`);
    result.fill(0, start, end).set(value, start);
    start = content.indexOf(from, end);
  }
  return result;
}

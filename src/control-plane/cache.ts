/** The download cache. Any number of processes may share it, and any of them may be killed at any time. */
import { existsSync } from "node:fs";
import { chmod, lstat, mkdir, open, rm, writeFile } from "node:fs/promises";
import { homedir } from "node:os";
import { basename, isAbsolute, join } from "node:path";
import { installCommand } from "./install-command.ts";
import { findExecutable } from "./program.ts";
import { type RunOptions, run } from "./run.ts";

export interface FetchOptions {
  /** Told when a download or a wait begins. Never called for what is already cached. */
  readonly onProgress?: ((message: string) => void) | undefined;
  readonly signal?: AbortSignal | undefined;
}

/** Runs an installer, which dies with this process. It inherits the lock, in case it or a child of it lingers. */
export type RunLocked = (path: string, args: readonly string[], options?: RunOptions) => Promise<string>;

export function cacheFolder(): string {
  const configured = process.env.XDG_CACHE_HOME;
  return join(configured && isAbsolute(configured) ? configured : join(homedir(), ".cache"), "amarre");
}

/** The name carries the version of the layout. */
export function toolsFolder(): string {
  return join(cacheFolder(), "tools-v1");
}

/** A folder of this user's that others can read but not write, for programs that refuse to run as root. */
export async function openToolsFolder(parent = "/var/tmp"): Promise<string> {
  const folder = join(parent, `amarre-tools-v1-${process.getuid?.()}`);
  await mkdir(folder, { recursive: true, mode: 0o755 });
  const found = await lstat(folder);
  if (!found.isDirectory() || found.uid !== process.getuid?.() || found.mode & 0o022) {
    throw new Error(`${folder} is not a folder that only you can write to. Remove it, then try again`);
  }
  await chmod(folder, 0o755);
  return folder;
}

interface Entry {
  readonly folder: string;
  /** Entries that share an installer's state share a lock. */
  readonly lock: string;
  fill(run: RunLocked): Promise<void>;
}

const markerOf = (folder: string): string => join(folder, ".complete");

export function isComplete(folder: string): boolean {
  return existsSync(markerOf(folder));
}

/** Fills a folder once. It is filled in place and marked last, because conda's programs hold their own path. */
export async function fillOnce({ folder, lock, fill }: Entry, options: FetchOptions): Promise<string> {
  if (isComplete(folder)) return folder;
  await mkdir(toolsFolder(), { recursive: true });
  const file = await open(join(toolsFolder(), `${lock}.lock`), "a");
  const setpriv = findExecutable("setpriv");
  const runLocked: RunLocked = (path, args, more) => {
    const locked = { ...more, signal: options.signal, descriptor: file.fd };
    if (!setpriv) return run(path, args, locked);
    return run(setpriv, ["--pdeathsig", "KILL", "--", path, ...args], { ...locked, name: basename(path) });
  };
  try {
    await acquire(runLocked, options);
    if (isComplete(folder)) return folder;
    await rm(folder, { recursive: true, force: true });
    await fill(runLocked);
    await writeFile(markerOf(folder), "");
    return folder;
  } finally {
    await file.close();
  }
}

/** The kernel's lock belongs to the open file, so it outlasts `flock` and ends when its holders do. */
async function acquire(runLocked: RunLocked, { onProgress }: FetchOptions): Promise<void> {
  const flock = findExecutable("flock");
  if (!flock) throw new Error(`flock is missing. ${installCommand({ apt: "util-linux" })}`);
  const notice = setTimeout(() => onProgress?.("Waiting for another download"), 2_000);
  await runLocked(flock, ["3"]).finally(() => clearTimeout(notice));
}

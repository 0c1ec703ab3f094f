import { accessSync, constants, statSync } from "node:fs";
import { open } from "node:fs/promises";
import { delimiter, dirname, isAbsolute, join } from "node:path";

export interface Program {
  readonly path: string;
  /** Folders of libraries that the host lacks, for `LD_LIBRARY_PATH`. Mostly empty. */
  readonly libraryPath: readonly string[];
}

/** The variables under which these programs run, and find one another by name. */
export function environmentFor(programs: readonly Program[]): { PATH: string; LD_LIBRARY_PATH: string } {
  const list = (folders: (string | undefined)[]): string => [...new Set(folders)].filter(Boolean).join(delimiter);
  const host = hostFolders();
  return {
    PATH: list([...programs.map(({ path }) => dirname(path)).filter((folder) => !host.includes(folder)), ...host]),
    LD_LIBRARY_PATH: list([...programs.flatMap(({ libraryPath }) => libraryPath), process.env.LD_LIBRARY_PATH]),
  };
}

/** PATH, then the system's folders that Debian leaves off an ordinary user's. */
function hostFolders(): string[] {
  return [...(process.env.PATH ?? "").split(delimiter).filter((folder) => isAbsolute(folder)), "/usr/sbin", "/sbin"];
}

export function findExecutable(name: string, folders: readonly string[] = hostFolders()): string | undefined {
  return folders.map((folder) => join(folder, name)).find(isExecutable);
}

export function isExecutable(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

/** Whether a file is a 64-bit ELF program that needs no loader, and so runs in an empty image. */
export async function isStatic(path: string): Promise<boolean> {
  const file = await open(path);
  const { buffer } = await file.read(Buffer.alloc(4096)).finally(() => file.close());
  if (buffer.toString("latin1", 0, 6) !== "\x7fELF\x02\x01") return false;
  const [start, size, count] = [Number(buffer.readBigUInt64LE(32)), buffer.readUInt16LE(54), buffer.readUInt16LE(56)];
  if (start + size * count > buffer.length) return false;
  const interpreterSegment = 3;
  return !Array.from({ length: count }, (_, at) => buffer.readUInt32LE(start + at * size)).includes(interpreterSegment);
}

import { spawn } from "node:child_process";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { onTestFinished, vi } from "vitest";
import { findExecutable } from "./program.ts";

export function scratchFolder(): string {
  const folder = mkdtempSync(join(tmpdir(), "amarre-test-"));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

/** For one test: an empty cache, and a PATH with only these of the host's programs. */
export function bareHost(...programs: string[]): { root: string; bin: string } {
  const root = scratchFolder();
  const bin = join(root, "bin");
  mkdirSync(bin);
  for (const name of programs) symlinkSync(findExecutable(name) ?? name, join(bin, name));
  vi.stubEnv("PATH", bin);
  vi.stubEnv("XDG_CACHE_HOME", join(root, "cache"));
  // No test may reach the real release.
  vi.stubEnv("AMARRE_MICROMAMBA_RELEASES", "file:///nowhere");
  onTestFinished(() => void vi.unstubAllEnvs());
  return { root, bin };
}

/** Runs statements in another process, with one module of this folder as `subject`. */
export function inAnotherProcess(module: string, statements: string) {
  const source = `import * as subject from ${JSON.stringify(new URL(module, import.meta.url))}; ${statements}`;
  const child = spawn(process.execPath, ["--import=tsx", "--input-type=module", "--eval", source], {
    stdio: ["ignore", "pipe", "inherit"],
  });
  onTestFinished(() => void child.kill("SIGKILL"));
  return child;
}

/** A zombie counts as gone: a container's first process may never collect it. */
export function isRunning(pid: number): boolean {
  try {
    return !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, "utf8"));
  } catch {
    return false;
  }
}

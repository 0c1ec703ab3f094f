/** Long-running programs that never outlive this process. */
import { spawn } from "node:child_process";
import { closeSync, mkdirSync, openSync } from "node:fs";
import { open } from "node:fs/promises";
import { dirname } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { messageOf } from "../kube/errors.ts";
import { environmentFor, type Program } from "./program.ts";
import { describeExit, lastLines } from "./run.ts";
import { findProgram } from "./toolchain.ts";

export interface ChildOptions {
  readonly name: string;
  readonly program: Program;
  readonly args: readonly string[];
  /** Takes its output, appended. */
  readonly logFile: string;
  /** Its whole environment, apart from the paths. This process's own is not passed on. */
  readonly env?: NodeJS.ProcessEnv | undefined;
  readonly cwd?: string | undefined;
  /** Told when it ends without `stop()`. */
  readonly onExit?: ((error: Error) => void) | undefined;
}

export interface WaitOptions {
  readonly timeoutMs?: number | undefined;
  readonly signal?: AbortSignal | undefined;
}

export interface Child {
  readonly pid: number;
  /** Resolves with how it ended, such as "exited with code 1". */
  readonly exited: Promise<string>;
  /** Asks it to end, kills it after `graceMs`, and resolves once it is gone. */
  stop(graceMs?: number): Promise<void>;
  /** Polls until `check` returns true. Fails, with the end of the log, as soon as the program ends. */
  waitUntil(what: string, check: () => boolean | Promise<boolean>, options?: WaitOptions): Promise<void>;
}

/** The kernel's parent-death signal misses a parent that died before it was set, so look once afterwards. */
const unlessOrphaned = ["/bin/sh", "-c", '[ "$PPID" = "$0" ] && exec "$@"'];

export async function startChild(options: ChildOptions): Promise<Child> {
  const { name, program, args, logFile, env, cwd, onExit } = options;
  const setpriv = await findProgram("setpriv");
  mkdirSync(dirname(logFile), { recursive: true });
  const log = openSync(logFile, "a", 0o600);
  const command = [...unlessOrphaned, String(process.pid), program.path, ...args];
  const child = spawn(setpriv.path, ["--pdeathsig", "KILL", "--", ...command], {
    cwd,
    env: { ...environmentFor([program, setpriv]), ...env },
    stdio: ["ignore", log, log],
    // Out of the terminal's process group: on Ctrl-C the parent decides the order of stopping.
    detached: true,
  });
  closeSync(log);
  let [ending, stopping] = ["", false];
  const exited = new Promise<string>((resolve) => {
    child.on("error", (error) => resolve(`could not start: ${error.message}`));
    child.on("exit", (code, killedBy) => resolve(describeExit(code, killedBy)));
  });
  const failure = async (what: string): Promise<Error> =>
    new Error(`${name} ${what}. The end of ${logFile}:\n${await endOf(logFile).catch(messageOf)}`);
  void exited.then(async (how) => {
    ending = how;
    if (!stopping) onExit?.(await failure(how));
  });
  if (child.pid === undefined) throw new Error(`${name} ${await exited}`);

  return {
    pid: child.pid,
    exited,
    async stop(graceMs = 5_000) {
      stopping = true;
      child.kill(graceMs > 0 ? "SIGTERM" : "SIGKILL");
      const deadline = setTimeout(() => child.kill("SIGKILL"), graceMs);
      await exited;
      clearTimeout(deadline);
    },
    async waitUntil(what, check, { timeoutMs = 180_000, signal } = {}) {
      const deadline = performance.now() + timeoutMs;
      let lastProblem = "";
      for (;;) {
        signal?.throwIfAborted();
        if (ending) throw await failure(`${ending} before it was ${what}`);
        try {
          if (await check()) return;
        } catch (error) {
          lastProblem = ` (${messageOf(error)})`;
        }
        if (performance.now() > deadline) throw await failure(`was not ${what} in ${timeoutMs / 1000} s${lastProblem}`);
        await sleep(100);
      }
    },
  };
}

async function endOf(logFile: string): Promise<string> {
  const file = await open(logFile);
  try {
    const buffer = Buffer.alloc(16_384);
    const position = Math.max(0, (await file.stat()).size - buffer.length);
    const { bytesRead } = await file.read({ buffer, position });
    return lastLines(buffer.toString("utf8", 0, bytesRead));
  } finally {
    await file.close();
  }
}

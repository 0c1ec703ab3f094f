import { spawn } from "node:child_process";
import { basename } from "node:path";

export interface RunOptions {
  /** Added to this process's environment. */
  readonly env?: NodeJS.ProcessEnv | undefined;
  /** What a failure calls the program, when `path` only wraps it. */
  readonly name?: string | undefined;
  readonly cwd?: string | undefined;
  readonly signal?: AbortSignal | undefined;
  /** An open file that the program gets as its descriptor 3. */
  readonly descriptor?: number | undefined;
}

/** Runs a program to its end and returns its output. A failure carries the last lines that it wrote. */
export function run(path: string, args: readonly string[], options: RunOptions = {}): Promise<string> {
  const { env, cwd, signal, descriptor, name = basename(path) } = options;
  return new Promise((resolve, reject) => {
    const child = spawn(path, args, {
      env: { ...process.env, ...env },
      cwd,
      signal,
      stdio: ["ignore", "pipe", "pipe", descriptor ?? "ignore"],
    });
    const output = { stdout: "", stderr: "" };
    for (const stream of ["stdout", "stderr"] as const) {
      child[stream]?.setEncoding("utf8").on("data", (text: string) => {
        output[stream] += text;
      });
    }
    child.on("error", reject).on("close", (code, killedBy) => {
      if (code === 0) return resolve(output.stdout);
      const said = lastLines(output.stderr || output.stdout);
      reject(new Error(`${name} ${describeExit(code, killedBy)}${said && `:\n${said}`}`));
    });
  });
}

export function describeExit(code: number | null, killedBy: string | null): string {
  return killedBy ? `was ended by ${killedBy}` : `exited with code ${code}`;
}

/** The end of a program's output, indented to sit under a message. */
export function lastLines(text: string): string {
  const lines = text.split("\n").filter((line) => line.trim());
  return lines
    .slice(-8)
    .map((line) => `  ${line.slice(0, 400)}`)
    .join("\n");
}

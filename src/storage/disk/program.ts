import { execFile } from "node:child_process";
import { codeOf } from "../../kube/errors.ts";

/** Runs a program from PATH and gives what it printed. */
export type RunProgram = (program: string, args: readonly string[]) => Promise<string>;

/** There is no time-out: a mount that replays a long log must finish, and the volume stays locked until it has. */
export const runProgram: RunProgram = (program, args) =>
  new Promise((resolve, reject) => {
    execFile(program, args, { env: { ...process.env, LC_ALL: "C" }, maxBuffer: 2 ** 28 }, (error, stdout, stderr) => {
      if (!error) return resolve(stdout);
      const cause = codeOf(error) === "ENOENT" ? "it is not on PATH" : stderr.trim().split("\n")[0] || error.message;
      reject(new Error(`${program} failed: ${cause}`));
    });
  });

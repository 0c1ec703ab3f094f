import { type ChildProcess, spawn } from "node:child_process";
import { readdir, readFile, readlink, realpath, writeFile } from "node:fs/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { codeOf } from "../../kube/errors.ts";
import { unlessMissing } from "../../kube/files.ts";
import { causeIn, programEnvironment, saysStarved } from "./programs.ts";

/** One run of the `postgres` process. */
export class Postmaster {
  readonly exited: Promise<void>;
  /** When its recovery first ran out of WAL. */
  starvedAt: number | undefined;
  readonly #child: ChildProcess;
  readonly #dataFolder: string;
  #log = "";
  #running = true;
  #askedToStop = false;

  constructor(dataFolder: string, parameters: Readonly<Record<string, string>>) {
    const args = Object.entries(parameters).flatMap(([name, value]) => ["-c", `${name}=${value}`]);
    this.#dataFolder = dataFolder;
    this.#child = spawn("postgres", ["-D", dataFolder, ...args], {
      env: programEnvironment,
      stdio: ["ignore", "ignore", "pipe"],
    });
    this.#child.stderr?.pipe(process.stderr, { end: false });
    this.#child.stderr?.on("data", (chunk: Buffer) => {
      this.#log = (this.#log + chunk).slice(-8000);
      if (saysStarved(chunk.toString())) this.starvedAt ??= performance.now();
    });
    this.exited = new Promise<void>((resolve) => {
      this.#child.on("error", (error) => {
        this.#log += `error: ${error.message}`;
        resolve();
      });
      // Its last words may still be in the pipe, which a backend that outlives it would hold open.
      this.#child.on("exit", () => setTimeout(resolve, 100));
      this.#child.on("close", () => resolve());
    }).then(() => {
      this.#running = false;
    });
  }

  get running(): boolean {
    return this.#running;
  }

  get askedToStop(): boolean {
    return this.#askedToStop;
  }

  /** Why it failed to start. */
  get cause(): string {
    return causeIn(this.#log);
  }

  /** Asking by connection would log an error at each try. */
  async acceptsConnections(): Promise<boolean> {
    const lines = (await unlessMissing(readFile(`${this.#dataFolder}/postmaster.pid`, "utf8")))?.split("\n") ?? [];
    return Number(lines[0]) === this.#child.pid && lines[7]?.trim() === "ready";
  }

  reload(): void {
    this.#child.kill("SIGHUP");
  }

  /** As pg_ctl does it, which needs no session. A start removes the file if it is left over. */
  async promote(): Promise<void> {
    await writeFile(`${this.#dataFolder}/promote`, "");
    this.#child.kill("SIGUSR1");
  }

  /** Smart shutdown is never used: it lets open connections go on committing. */
  requestFastShutdown(): void {
    this.#askedToStop = true;
    this.#child.kill("SIGINT");
  }

  async stopImmediately(): Promise<void> {
    this.#askedToStop = true;
    this.#child.kill("SIGQUIT");
    if (!(await this.exitsWithin(10_000))) this.#child.kill("SIGKILL");
    await this.exited;
  }

  /** A busy or stopped backend outlives a postmaster that was killed, and its shared memory bars the next start. */
  async killOrphans(): Promise<void> {
    const folder = await realpath(this.#dataFolder);
    for (const pid of (await readdir("/proc")).filter((name) => /^\d+$/.test(name))) {
      try {
        const inFolder = (await readlink(`/proc/${pid}/cwd`)) === folder;
        if (inFolder && (await readFile(`/proc/${pid}/comm`, "utf8")) === "postgres\n")
          process.kill(Number(pid), "SIGKILL");
      } catch (error) {
        // It has ended meanwhile, or is another user's.
        if (!["ENOENT", "ESRCH", "EACCES"].includes(String(codeOf(error)))) throw error;
      }
    }
  }

  async exitsWithin(ms: number): Promise<boolean> {
    await Promise.race([this.exited, sleep(ms, undefined, { ref: false })]);
    return !this.#running;
  }
}

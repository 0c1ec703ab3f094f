import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdir } from "node:fs/promises";
import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";
import { replaceFile } from "../../agent/files.ts";
import { run } from "../../agent/programs.ts";
import { identifier } from "../../agent/quote.ts";
import { closeSession, type Session } from "../../agent/session.ts";
import { type Configuration, pgbouncerFiles, type Site } from "./configuration.ts";
import type { PoolerEnvironment } from "./environment.ts";

export type ConsoleRow = Readonly<Record<string, string | number | null>>;

/** The `pgbouncer` process, and its console. */
export class Pgbouncer {
  readonly site: Site;
  readonly #onChange: () => void;
  #child: ChildProcess | undefined;
  #written: Readonly<Record<string, string>> = {};
  #console: Promise<Session> | undefined;
  /** PAUSE is answered only once no client holds a server, so it has a session of its own. */
  #pause: { readonly session: Session; drained: boolean } | undefined;

  private constructor(site: Site, onChange: () => void) {
    this.site = site;
    this.#onChange = onChange;
  }

  static async find(env: PoolerEnvironment, onChange: () => void): Promise<Pgbouncer> {
    const [, major, minor] = /(\d+)\.(\d+)/.exec(await run("pgbouncer", ["--version"])) ?? [];
    const hasAuthDatabase = Number(major) > 1 || Number(minor) >= 19;
    return new Pgbouncer(
      { folder: env.runFolder, listen: env.listenHost ?? "*", port: env.port, hasAuthDatabase },
      onChange,
    );
  }

  get state(): "unstarted" | "running" | "exited" {
    if (!this.#child) return "unstarted";
    return this.#child.exitCode === null && this.#child.signalCode === null ? "running" : "exited";
  }

  /** Whether it is paused, and no client holds a server. */
  get drained(): boolean {
    return this.#pause?.drained ?? false;
  }

  /** Asks a second process, since a running PgBouncer would take up half of a faulty file and skip a faulty rule. */
  async faultIn(configuration: Configuration): Promise<string | undefined> {
    const site = { ...this.site, folder: `${this.site.folder}/trial`, listen: "" };
    await write(site, pgbouncerFiles(site, configuration));
    const child = spawn("pgbouncer", [`${site.folder}/pgbouncer.ini`], {
      stdio: ["ignore", "ignore", "pipe"],
      timeout: 20_000,
    });
    let output = "";
    child.stderr.on("data", (chunk: Buffer) => {
      output += chunk;
      if (output.includes("process up")) child.kill("SIGKILL");
    });
    await once(child, "close");
    const fault = /\] (?:ERROR|FATAL|WARNING(?= .*\bhba\b)) (.*)/.exec(output)?.[1];
    if (!fault && !output.includes("process up")) throw new Error(`PgBouncer did not try its settings: ${output}`);
    return fault?.replace(/ in configuration \(.*/, "");
  }

  /** Starts it, or reloads it if a file has changed. */
  async configure(configuration: Configuration): Promise<void> {
    const files = pgbouncerFiles(this.site, configuration);
    const changed = Object.entries(files).filter(([name, text]) => this.#written[name] !== text);
    if (changed.length === 0) return;
    await write(this.site, Object.fromEntries(changed));
    if (this.#child) await this.command("RELOAD");
    else await this.#start();
    this.#written = files;
  }

  async setPaused(paused: boolean): Promise<void> {
    if (paused === (this.#pause !== undefined)) return;
    if (this.#pause) {
      await this.command("RESUME");
      this.#pause.session.connection.stream.destroy();
      this.#pause = undefined;
      return;
    }
    const pause = { session: await this.#connect(0), drained: false };
    const answered = (drained: boolean): void => {
      pause.drained = drained;
      this.#onChange();
    };
    pause.session.query("PAUSE").then(
      () => answered(true),
      () => answered(false),
    );
    this.#pause = pause;
    // By the time of this answer it has read the PAUSE too, so no later RESUME can overtake that.
    await this.command("SHOW VERSION");
  }

  /** Ends the clients of each database that still has a server elsewhere than `hosts`. It leaves PgBouncer resumed. */
  async dropStrays(hosts: readonly string[]): Promise<string[]> {
    const strays = (await this.command("SHOW SERVERS")).filter(
      ({ addr, state }) => state === "active" && !hosts.includes(String(addr)),
    );
    const databases = [...new Set(strays.map(({ database }) => String(database)))];
    // KILL is refused during a pause.
    if (databases.length > 0) await this.setPaused(false);
    for (const name of databases)
      for (const verb of ["KILL", "RESUME"]) await this.command(`${verb} ${identifier(name)}`);
    return databases;
  }

  async command(text: string): Promise<ConsoleRow[]> {
    this.#console ??= this.#connect(10_000);
    const opening = this.#console;
    try {
      return (await (await opening).query<ConsoleRow>(text)).rows;
    } catch (error) {
      this.#console = undefined;
      closeSession(await opening.catch(() => undefined));
      throw error;
    }
  }

  async #start(): Promise<void> {
    this.#child = spawn("pgbouncer", [`${this.site.folder}/pgbouncer.ini`], {
      stdio: ["ignore", "inherit", "inherit"],
    });
    this.#child.on("exit", this.#onChange);
    await once(this.#child, "spawn");
    process.on("exit", () => this.#child?.kill("SIGKILL"));
    while (this.state === "running" && !(await this.command("SHOW VERSION").catch(() => undefined))) await sleep(20);
  }

  /** On its socket, PgBouncer admits its own Unix user to the console. */
  async #connect(timeoutMs: number): Promise<Session> {
    const { folder: host, port } = this.site;
    const session = new pg.Client({ host, port, user: "pgbouncer", database: "pgbouncer", query_timeout: timeoutMs });
    session.on("error", () => closeSession(session));
    await session.connect();
    return session;
  }
}

async function write({ folder }: Site, files: Readonly<Record<string, string>>): Promise<void> {
  await mkdir(folder, { recursive: true, mode: 0o700 });
  for (const [name, text] of Object.entries(files)) await replaceFile(`${folder}/${name}`, text);
}

import { chmod, readdir, rm, writeFile } from "node:fs/promises";
import { isDeepStrictEqual } from "node:util";
import { messageOf } from "../../kube/errors.ts";
import type { AgentEnvironment } from "../agent-environment.ts";
import { mailbox } from "../backup/mailbox.ts";
import type { Quorum } from "../protocol/authority.ts";
import type { Position } from "../protocol/position.ts";
import type { Server, Source, Stopped } from "../protocol/view.ts";
import type { InstanceId } from "../protocol/wire.ts";
import { type Following, raisedParameters } from "./configuration.ts";
import { holdPoolers } from "./hold-poolers.ts";
import { log } from "./log.ts";
import { readControlData } from "./programs.ts";
import { type Role, RunningServer } from "./running-server.ts";
import { withSession } from "./session.ts";
import { dropTrailingPlaceholders } from "./timelines.ts";
import { Tuner } from "./tuner.ts";
import type { DataVolume } from "./volume.ts";

const fastShutdownMs = 40_000;
const handoverCheckpointMs = 15_000;
const hungMs = 30_000;
const idleMs = 2000;

/** PostgreSQL across its starts and stops. */
export class Instance {
  readonly tuner: Tuner;
  running: RunningServer | undefined;
  /** Why the last start failed, until one succeeds. */
  startFailure: string | undefined;
  /** How it reaches the source of a replica cluster. */
  following: Following = {};
  readonly #env: AgentEnvironment;
  readonly #volume: DataVolume;
  readonly #onExit: () => void;
  #stopped: Stopped = { state: "stopped", crashed: false };
  #stoppedAt = performance.now();
  #floorsReadAt = 0;
  /** Its last run was as the primary. */
  #deposed = false;

  constructor(env: AgentEnvironment, volume: DataVolume, onExit: () => void) {
    this.#env = env;
    this.#volume = volume;
    this.#onExit = onExit;
    this.tuner = new Tuner(env, volume);
  }

  /** Whether others may count on it. Recovery may take long, so a server that is still starting is fit. */
  get fit(): boolean {
    const now = performance.now();
    if (this.startFailure !== undefined) return false;
    return this.running ? now - (this.running.answeredAt ?? now) < hungMs : now - this.#stoppedAt < idleMs;
  }

  async observe(others: readonly InstanceId[]): Promise<Server> {
    const { running } = this;
    if (!running) return this.#stopped;
    const seen = running.postmaster.running ? await running.observe(others) : undefined;
    if (!seen || !running.postmaster.running) return await this.#noteExit(running);
    if (seen.state !== "starting") {
      this.startFailure = undefined;
      await this.#volume.mark("whole");
    }
    return seen;
  }

  async startPrimary(writableEpoch: number, quorum: Quorum): Promise<void> {
    await rm(`${this.#env.dataFolder}/standby.signal`, { force: true });
    await this.#start({ writableEpoch, quorum });
  }

  async startStandby(source: Source | undefined): Promise<void> {
    const { dataFolder } = this.#env;
    await writeFile(`${dataFolder}/standby.signal`, "");
    // A former primary's slots would hold WAL for ever, and let others stream from a standby.
    for (const slot of await readdir(`${dataFolder}/pg_replslot`)) {
      if (slot.startsWith("amarre_")) await rm(`${dataFolder}/pg_replslot/${slot}`, { recursive: true });
    }
    const { floors } = await readControlData(dataFolder);
    await this.#start({ source, following: this.following, floors, deposed: this.#deposed });
  }

  /** `handover` checkpoints first, so that the shutdown itself, during which nobody can write, has little to do. */
  async stop(mode: "handover" | "fast" | "immediate", heirHolds?: (shutdown: Position) => boolean): Promise<void> {
    const { running } = this;
    if (!running) return;
    if (mode === "handover") {
      await withSession(this.#env, { timeoutMs: handoverCheckpointMs }, (session) => session.query("CHECKPOINT")).catch(
        (error: unknown) => log("warn", `the checkpoint before stopping failed: ${messageOf(error)}`),
      );
    }
    if (mode !== "immediate" && running.writableEpoch !== undefined) await holdPoolers(this.#env);
    // Only a primary that nobody follows has to see its last segment archived.
    const leavesWal = running.archives && (mode === "handover" || running.writableEpoch === undefined);
    if (leavesWal) await writeFile(mailbox(this.#env.runFolder).halt, "");
    running.dropSession();
    if (mode !== "immediate") await this.#shutDownFast(running, heirHolds);
    await running.postmaster.stopImmediately();
    await this.#noteExit(running);
  }

  /** Brings an answering server's settings up to date. */
  async tend(): Promise<void> {
    const { running, tuner } = this;
    if (!running) return;
    const { usable } = tuner;
    if (usable && usable.digest !== running.tuning.digest) {
      const fault = await running.retune(usable);
      if (fault) tuner.refuse(fault);
    }
    if (!running.needsRestart) await tuner.runsOn(running.tuning);
    const { following } = this;
    if (running.stance.following && !isDeepStrictEqual(running.stance.following, following))
      await running.reconfigure({ following });
    await this.#lowerFloors(running);
  }

  async #start(role: Role): Promise<void> {
    const { dataFolder } = this.#env;
    const tuning = this.tuner.usable;
    if (!tuning) throw new Error(`it cannot start on its settings: ${this.tuner.refusal}`);
    // The kubelet opens a volume to its group, which PostgreSQL refuses.
    await chmod(dataFolder, 0o700);
    // ALTER SYSTEM would override the protocol's settings, and on one instance only.
    await rm(`${dataFolder}/postgresql.auto.conf`, { force: true });
    await writeFile(`${dataFolder}/postgresql.auto.conf`, "", { mode: 0o400 });
    await dropTrailingPlaceholders(dataFolder);
    await rm(mailbox(this.#env.runFolder).halt, { force: true });
    this.running = await RunningServer.start(this.#env, tuning, role);
    void this.running.postmaster.exited.then(this.#onExit);
  }

  /** The exit waits for every standby, a frozen one too, so the heir's holding the shutdown checkpoint is enough. */
  async #shutDownFast({ postmaster }: RunningServer, heirHolds?: (shutdown: Position) => boolean): Promise<void> {
    postmaster.requestFastShutdown();
    const deadline = performance.now() + fastShutdownMs;
    let shutdown: Position | undefined;
    while (!(await postmaster.exitsWithin(200)) && performance.now() < deadline) {
      shutdown ??= await this.#shutdownPosition();
      if (shutdown && heirHolds?.(shutdown)) return;
    }
  }

  async #shutdownPosition(): Promise<Stopped["shutdown"]> {
    // A read can catch the file half written. Without the position there is merely no seal to offer.
    return (await readControlData(this.#env.dataFolder).catch(() => undefined))?.shutdown;
  }

  async #noteExit(running: RunningServer): Promise<Stopped> {
    const { postmaster, answeredAt, writableEpoch } = running;
    running.dropSession();
    const unasked = !postmaster.askedToStop;
    await postmaster
      .killOrphans()
      .catch((error: unknown) => log("warn", `cannot look for orphans: ${messageOf(error)}`));
    if (unasked && answeredAt === undefined) {
      this.startFailure = postmaster.cause;
      this.tuner.startFailed(running.tuning, postmaster.cause);
    }
    if (unasked)
      log("error", answeredAt === undefined ? `PostgreSQL did not start: ${postmaster.cause}` : "PostgreSQL exited");
    if (this.#volume.view.data === "rewound") await this.#volume.mark("broken");
    const shutdown = writableEpoch !== undefined && !unasked ? await this.#shutdownPosition() : undefined;
    this.#stopped = { state: "stopped", crashed: unasked && answeredAt !== undefined, shutdown };
    this.#stoppedAt = performance.now();
    this.#deposed = writableEpoch !== undefined;
    this.running = undefined;
    return this.#stopped;
  }

  /** A standby may take a lower limit only once it has replayed the primary's lowering it. */
  async #lowerFloors(running: RunningServer): Promise<void> {
    const raised = raisedParameters(running.tuning, running.stance.floors);
    if (Object.keys(raised).length === 0 || performance.now() - this.#floorsReadAt < 2000) return;
    this.#floorsReadAt = performance.now();
    const floors = running.writableEpoch === undefined ? (await readControlData(this.#env.dataFolder)).floors : {};
    if (!isDeepStrictEqual(raised, raisedParameters(running.tuning, floors))) await running.reconfigure({ floors });
  }
}

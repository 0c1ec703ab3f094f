import { setTimeout as sleep } from "node:timers/promises";
import { messageOf } from "../../kube/errors.ts";
import type { AgentEnvironment } from "../agent-environment.ts";
import type { Quorum } from "../protocol/authority.ts";
import type { Tuning } from "../protocol/settings.ts";
import type { Primary, Source, Standby, Starting } from "../protocol/view.ts";
import type { InstanceId } from "../protocol/wire.ts";
import {
  configurationFiles,
  type Following,
  generationParameter,
  type Stance,
  unmeetableQuorum,
} from "./configuration.ts";
import { replaceFile } from "./files.ts";
import { warner } from "./log.ts";
import { Postmaster } from "./postmaster.ts";
import { PrimaryProbe } from "./primary-probe.ts";
import { closeSession, openSession, type Session, selectOne } from "./session.ts";
import { StandbyProbe } from "./standby-probe.ts";
import { skipTimelinesBefore } from "./timelines.ts";

export type Role =
  | { readonly writableEpoch: number; readonly quorum: Quorum }
  | {
      readonly source: Source | undefined;
      readonly following: Following;
      readonly floors: Stance["floors"];
      readonly deposed: boolean;
    };

/**
 * `X-rw` leads to a deposed primary until kube-proxy has caught up, and a pool would keep a read-only connection made
 * then for good. So it admits no client until it has had a source for this long.
 */
const reroutingMs = 3000;

/** PostgreSQL from one start to its exit: its configuration, the agent's session on it, and what that shows. */
export class RunningServer {
  readonly postmaster: Postmaster;
  /** Archiving is turned on only at a start. */
  readonly archives: boolean;
  tuning: Tuning;
  stance: Stance;
  probe: PrimaryProbe | StandbyProbe;
  writableEpoch: number | undefined;
  /** When it last answered. */
  answeredAt: number | undefined;
  needsRestart = false;
  readonly #env: AgentEnvironment;
  readonly #warn = warner();
  #generation = 0;
  #session: Session | undefined;
  #promoting = false;

  private constructor(env: AgentEnvironment, tuning: Tuning, role: Role) {
    this.#env = env;
    this.tuning = tuning;
    this.archives = tuning.archives ?? false;
    this.stance = stanceFor(role);
    this.writableEpoch = "writableEpoch" in role ? role.writableEpoch : undefined;
    this.probe = "source" in role ? new StandbyProbe(env, role.source) : new PrimaryProbe(env, role.writableEpoch);
    this.postmaster = new Postmaster(env.dataFolder, { config_file: `${env.runFolder}/postgresql.conf` });
  }

  static async start(env: AgentEnvironment, tuning: Tuning, role: Role): Promise<RunningServer> {
    await writeConfiguration(env, tuning, stanceFor(role), 0);
    return new RunningServer(env, tuning, role);
  }

  async observe(others: readonly InstanceId[]): Promise<Starting | Standby | Primary> {
    const { probe, writableEpoch } = this;
    try {
      const session = await this.session();
      if (session && this.#promoting) {
        this.#promoting = (await selectOne<{ is: boolean }>(session, "SELECT pg_is_in_recovery() AS is")).is;
      }
      if (session && !this.#promoting) {
        const seen = await (probe instanceof PrimaryProbe
          ? probe.observe(session, this.stance, others)
          : probe.observe(session));
        this.answeredAt = performance.now();
        const rerouted = probe instanceof StandbyProbe && probe.source && probe.ageMs >= reroutingMs;
        if (rerouted && !this.stance.admitsClients) await this.reconfigure({ admitsClients: true });
        return seen;
      }
    } catch (error) {
      this.dropSession();
      if (this.postmaster.running) this.#warn(`PostgreSQL does not answer: ${messageOf(error)}`);
    }
    const { starvedAt } = this.postmaster;
    const starvedMs = starvedAt === undefined || this.answeredAt !== undefined ? 0 : performance.now() - starvedAt;
    const source = probe instanceof StandbyProbe ? probe.source : undefined;
    return { state: "starting", writableEpoch, source, starvedMs };
  }

  /** A session that began after the postmaster passed the last reload on to its processes, if one can be had. */
  async session(): Promise<Session | undefined> {
    if (this.#session) return this.#session;
    if (!(await this.postmaster.acceptsConnections())) return undefined;
    const session = await openSession(this.#env);
    try {
      const { generation, pending } = await selectOne<{ generation: string; pending: boolean }>(
        session,
        // pending_restart stays set on a parameter that was added to the file and then taken out again.
        `SELECT current_setting('${generationParameter}') AS generation,
                EXISTS (SELECT FROM pg_settings WHERE pending_restart
                        AND (source <> 'default' OR lower(name) IN (SELECT lower(name) FROM pg_file_settings))) AS pending`,
      );
      if (Number(generation) !== this.#generation) return undefined;
      this.needsRestart = pending;
      this.#session = session;
      return session;
    } finally {
      if (this.#session !== session) closeSession(session);
    }
  }

  dropSession(): void {
    closeSession(this.#session);
    this.#session = undefined;
  }

  async reconfigure(changes: Partial<Stance> = {}, tuning = this.tuning): Promise<void> {
    await this.#reload(changes, tuning);
    // Only to spare the next observation a miss: it makes the same check, and reports any failure.
    for (let tries = 0; tries < 20 && !(await this.session().catch(() => true)); tries++) await sleep(5);
  }

  /** If the files cannot be written, nothing is taken to have changed. */
  async #reload(changes: Partial<Stance>, tuning: Tuning): Promise<void> {
    const stance = { ...this.stance, ...changes };
    await writeConfiguration(this.#env, tuning, stance, this.#generation + 1);
    this.#generation++;
    [this.stance, this.tuning] = [stance, tuning];
    if (changes.quorum && this.probe instanceof PrimaryProbe) this.probe.forgetBarrier(changes.quorum);
    this.dropSession();
    this.postmaster.reload();
  }

  async follow(source: Source | undefined): Promise<void> {
    await this.reconfigure({ source: source?.address, following: undefined });
    this.probe = new StandbyProbe(this.#env, source);
  }

  async promote(epoch: number, timeline: number): Promise<void> {
    await skipTimelinesBefore(this.#env.dataFolder, timeline);
    await this.#reload({ admitsClients: false }, this.tuning);
    // From here on it counts as writable, even if the request fails.
    this.writableEpoch = epoch;
    this.#promoting = true;
    this.probe = new PrimaryProbe(this.#env, epoch);
    await this.postmaster.promote();
  }

  /** Takes up new settings, unless its rules for clients are faulty. Gives the fault. */
  async retune(tuning: Tuning): Promise<string | undefined> {
    const before = this.tuning;
    await this.reconfigure({}, tuning);
    const sql = `SELECT 'pg_hba' AS file, error FROM pg_hba_file_rules WHERE error IS NOT NULL OR type IS NULL
      UNION ALL SELECT 'pg_ident', error FROM pg_ident_file_mappings WHERE error IS NOT NULL OR map_name IS NULL`;
    try {
      const session = await this.session();
      if (!session) throw new Error("PostgreSQL did not take up the settings");
      const [fault] = (await session.query<{ file: string; error: string | null }>(sql)).rows;
      if (!fault) return undefined;
      await this.reconfigure({}, before);
      return `${fault.file}: ${fault.error ?? "a rule is invalid"}`;
    } catch (error) {
      await this.reconfigure({}, before);
      throw error;
    }
  }
}

function stanceFor(role: Role): Stance {
  if ("quorum" in role) return { quorum: role.quorum, admitsClients: false };
  const { source, following, floors, deposed } = role;
  return {
    quorum: unmeetableQuorum,
    admitsClients: !deposed,
    floors,
    ...(source?.external ? { following } : { source: source?.address }),
  };
}

async function writeConfiguration(env: AgentEnvironment, tuning: Tuning, stance: Stance, generation: number) {
  for (const [name, text] of Object.entries(configurationFiles(env, tuning, stance, generation))) {
    await replaceFile(`${env.runFolder}/${name}`, text);
  }
}

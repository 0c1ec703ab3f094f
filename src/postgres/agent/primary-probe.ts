import { messageOf } from "../../kube/errors.ts";
import type { AgentEnvironment } from "../agent-environment.ts";
import { counted, type Quorum } from "../protocol/authority.ts";
import type { Heartbeat } from "../protocol/heartbeat.ts";
import { parseLsn } from "../protocol/position.ts";
import type { Primary, Stream } from "../protocol/view.ts";
import type { InstanceId } from "../protocol/wire.ts";
import type { Stance } from "./configuration.ts";
import { log } from "./log.ts";
import { type Session, selectOne, withSession } from "./session.ts";
import { forkOf, segmentStart } from "./timelines.ts";

interface Slot {
  name: string;
  active: boolean;
  lost: boolean | null;
  state: string | null;
  flushed: string | null;
}

interface Row {
  flushed: string;
  /** The connections whose acknowledgements count. */
  voting: string[];
  slots: Slot[] | null;
}

const query = `
  SELECT pg_current_wal_flush_lsn()::text AS flushed,
         ARRAY(SELECT application_name FROM pg_stat_replication WHERE sync_priority > 0) AS voting,
         (SELECT json_agg(json_build_object('name', slot_name, 'active', active, 'lost', wal_status = 'lost',
                                            'state', state, 'flushed', flush_lsn))
            FROM pg_replication_slots LEFT JOIN pg_stat_replication ON pid = active_pid AND application_name = slot_name
           WHERE starts_with(slot_name, 'amarre_')) AS slots`;

/** Watches a primary for as long as it runs, and keeps a slot on it for each other instance. */
export class PrimaryProbe {
  /** What other instances need to know before they copy or follow it. */
  source: Heartbeat["source"];
  readonly #env: AgentEnvironment;
  readonly #writableEpoch: number;
  readonly #progress = new Map<InstanceId, { flushed: bigint | undefined; wellAt: number }>();
  #origin: Pick<Primary, "timeline" | "fork" | "startLsn"> | undefined;
  #lastFlushed = 0n;
  #proof: { readonly quorum: Quorum; checkpointed: boolean; barrier?: bigint } | undefined;
  #checkpointedAcks = 0;

  constructor(env: AgentEnvironment, writableEpoch: number) {
    this.#env = env;
    this.#writableEpoch = writableEpoch;
  }

  /** `session` must have begun after the reload that gave the server `stance`. */
  async observe(session: Session, stance: Stance, others: readonly InstanceId[]): Promise<Primary> {
    // Read before the query, so that the barrier is a position from after the proof.
    const proof = this.#proof?.checkpointed ? this.#proof : undefined;
    const row = await selectOne<Row>(session, query);
    const [flushed, slots] = [parseLsn(row.flushed), row.slots ?? []];
    this.#origin ??= await this.#readOrigin(session, flushed);
    if (proof && proof.barrier === undefined && row.voting.every((name) => counted(proof.quorum).includes(name))) {
      proof.barrier = parseLsn(
        (await selectOne<Row>(session, "SELECT pg_current_wal_flush_lsn()::text AS flushed")).flushed,
      );
    }
    await keepSlots(session, slots, others);
    const standbys = new Map(others.map((id) => [id, this.#streamOf(id, slots)]));
    const allStream = [...standbys.values()].every(({ streaming }) => streaming);
    this.source = { slots: others, oldestWal: allStream ? 0n : await oldestWal(session) };
    this.#lastFlushed = flushed;
    const { quorum: enabled, admitsClients } = stance;
    const { barrier } = proof ?? {};
    return {
      state: "primary",
      writableEpoch: this.#writableEpoch,
      ...this.#origin,
      enabled,
      admitsClients,
      barrier,
      standbys,
    };
  }

  /** The server has been told to wait for another quorum, so what was proven no longer holds. */
  forgetBarrier({ acks }: Quorum): void {
    this.#proof = undefined;
    this.#checkpointedAcks = Math.min(this.#checkpointedAcks, acks);
  }

  /**
   * Commits begin to wait only when the checkpointer has read the setting, which SHOW does not tell. It reads its
   * settings between checkpoints, so two of them are proof. They may be slow, so this does not wait for them.
   */
  takeBarrier(quorum: Quorum, done: () => void): void {
    if (this.#proof) return;
    const proof = { quorum, checkpointed: quorum.acks <= this.#checkpointedAcks };
    this.#proof = proof;
    if (proof.checkpointed) return;
    withSession(this.#env, { timeoutMs: 0 }, async (session) => {
      await session.query("CHECKPOINT");
      await session.query("CHECKPOINT");
      if (this.#proof !== proof) return;
      proof.checkpointed = true;
      this.#checkpointedAcks = quorum.acks;
      done();
    }).catch((error: unknown) => {
      log("warn", `cannot prove that commits wait for a standby: ${messageOf(error)}`);
      if (this.#proof === proof) this.#proof = undefined;
    });
  }

  async #readOrigin(session: Session, startLsn: bigint) {
    const { name } = await selectOne<{ name: string }>(session, "SELECT pg_walfile_name(pg_current_wal_lsn()) AS name");
    const timeline = Number.parseInt(name.slice(0, 8), 16);
    return { timeline, fork: await forkOf(this.#env.dataFolder, timeline), startLsn };
  }

  #streamOf(id: InstanceId, slots: readonly Slot[]): Stream {
    const slot = slots.find(({ name }) => name === id);
    const flushed = slot?.flushed ? parseLsn(slot.flushed) : undefined;
    const streaming = slot?.state === "streaming" && flushed !== undefined;
    const [before, now] = [this.#progress.get(id), performance.now()];
    const well = streaming && (flushed >= this.#lastFlushed || flushed !== before?.flushed);
    const wellAt = well ? now : (before?.wellAt ?? now);
    this.#progress.set(id, { flushed, wellAt });
    return { flushed, streaming, troubleMs: now - wellAt };
  }
}

async function keepSlots(session: Session, slots: readonly Slot[], others: readonly InstanceId[]): Promise<void> {
  const unwanted = slots.filter(({ name, active, lost }) => !active && (lost || !others.includes(name)));
  for (const { name } of unwanted) await session.query("SELECT pg_drop_replication_slot($1)", [name]);
  for (const id of others) {
    if (slots.some((slot) => slot.name === id && !unwanted.includes(slot))) continue;
    await session.query("SELECT pg_create_physical_replication_slot($1, true)", [id]).catch((error: unknown) => {
      log("warn", `cannot create the slot ${id}: ${messageOf(error)}`);
    });
  }
}

async function oldestWal(session: Session): Promise<bigint> {
  const sql = `SELECT min(substr(name, 9) COLLATE "C") AS name, pg_size_bytes(current_setting('wal_segment_size'))::text AS bytes
    FROM pg_ls_waldir() WHERE name ~ '^[0-9A-F]{24}$'`;
  const { name, bytes } = await selectOne<{ name: string; bytes: string }>(session, sql);
  return segmentStart(name, BigInt(bytes));
}

import { messageOf } from "../../../kube/errors.ts";
import type { AgentEnvironment } from "../../agent-environment.ts";
import type { Shipping } from "../../backup/archivist/shipper.ts";
import { parseLsn } from "../../protocol/position.ts";
import { warner } from "../log.ts";
import { selectOne, withSession } from "../session.ts";
import type { Archivist } from "./archivist.ts";

/** On request, makes every moment until now one that a recovery can stop at. */
export class Flusher {
  readonly #env: AgentEnvironment;
  readonly #archivist: Archivist;
  readonly #warn = warner();
  #done: string | undefined;
  #busy = false;

  constructor(env: AgentEnvironment, archivist: Archivist) {
    [this.#env, this.#archivist] = [env, archivist];
  }

  /** The last request that was met. */
  tend(request: string | undefined, duty: Shipping): string | undefined {
    if (request === undefined || request === this.#done || this.#busy) return this.#done;
    this.#busy = true;
    this.#flush(duty)
      .then(() => (this.#done = request))
      .catch((error: unknown) => this.#warn(`cannot archive its last commits: ${messageOf(error)}`))
      .finally(() => (this.#busy = false));
    return this.#done;
  }

  async #flush(duty: Shipping): Promise<void> {
    const { lsn } = await withSession(this.#env, {}, async (session) => {
      // Recovery stops at the first commit after its target, so there must be one.
      await session.query("SELECT pg_current_xact_id()");
      return selectOne<{ lsn: string }>(session, "SELECT pg_switch_wal()::text AS lsn");
    });
    const end = parseLsn(lsn);
    await this.#archivist.call("awaitWal", {
      duty,
      span: { timeline: 0, beginLsn: end - 1n, endLsn: end, endMicros: 0n },
    });
  }
}

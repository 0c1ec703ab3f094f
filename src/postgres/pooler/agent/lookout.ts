import { setTimeout as sleep } from "node:timers/promises";
import { createSecureContext, type SecureContext } from "node:tls";
import { isDeepStrictEqual } from "node:util";
import pg from "pg";
import { messageOf } from "../../../kube/errors.ts";
import { warner } from "../../agent/log.ts";
import { closeSession, type Session } from "../../agent/session.ts";
import { hold } from "../contract.ts";
import { authUserOf, type Configuration } from "./configuration.ts";
import type { Candidate } from "./route.ts";

/** A primary that has announced its stop and still runs after this long has thought better of it. */
const noticeMs = 20_000;

type Login = Pick<Configuration, "settings" | "credentials">;

/** One session on one instance. It proves that the instance admits clients, and hears when it is about to stop. */
export class Lookout {
  readonly #candidate: Candidate;
  readonly #onChange: () => void;
  #session: Session | undefined;
  #state: "absent" | "proven" | "warned" | "held" | "closed" = "absent";

  constructor(candidate: Candidate, login: () => Login, onChange: () => void) {
    this.#candidate = candidate;
    this.#onChange = onChange;
    void this.#keep(login);
  }

  get proven(): boolean {
    return this.#state === "proven";
  }

  /** Whether the instance has said that it is about to stop, so that a login would only slow it. */
  get #announced(): boolean {
    return this.#state === "warned" || this.#state === "held";
  }

  /** Tells an instance that has announced its stop to go ahead. */
  release(): void {
    if (this.#state !== "warned") return;
    this.#state = "held";
    const session = this.#session;
    session?.query(`SET application_name = '${hold.held}'`).catch(() => closeSession(session));
  }

  async verifiers(): Promise<Record<string, string> | undefined> {
    const sql = "SELECT usename, passwd FROM pg_roles, public.user_search(rolname) WHERE passwd <> '' ORDER BY 1";
    const result = await this.#session?.query<[string, string]>({ text: sql, rowMode: "array" });
    return result && Object.fromEntries(result.rows);
  }

  close(): void {
    this.#state = "closed";
    this.#session?.connection.stream.destroy();
  }

  async #keep(login: () => Login): Promise<void> {
    const warn = warner();
    for (let failures = 0; this.#state !== "closed"; failures++) {
      const session = new pg.Client(connectionTo(this.#candidate, login()));
      this.#session = session;
      try {
        await this.#watch(session);
        failures = 0;
        warn(undefined);
      } catch (error) {
        // A few refusals are part of every promotion.
        if (failures >= 20) warn(`cannot log in to ${this.#candidate.address.host}: ${messageOf(error)}`);
      }
      closeSession(session);
      const stops = this.#announced;
      this.#enter("absent");
      await sleep(stops ? 500 : failures < 40 ? 25 : 250);
    }
  }

  /** Resolves when the session has ended. */
  async #watch(session: Session): Promise<void> {
    const ended = new Promise<void>((resolve) => session.on("error", () => resolve()).on("end", resolve));
    session.on(
      "notification",
      ({ processId }) => void this.#heed(session, processId).catch(() => closeSession(session)),
    );
    await session.connect();
    const [row] = (await session.query<{ standby: boolean }>("SELECT pg_is_in_recovery() AS standby")).rows;
    if (row?.standby === this.#candidate.primary) throw new Error("it does not have the role that the record gives it");
    if (this.#candidate.primary) await session.query(`LISTEN ${hold.channel}`);
    this.#enter("proven");
    await ended;
  }

  async #heed(session: Session, sender: number): Promise<void> {
    // Any role may notify.
    const sql = "SELECT FROM pg_stat_activity JOIN pg_roles r ON r.oid = usesysid WHERE pid = $1 AND rolsuper";
    if (!(await session.query(sql, [sender])).rowCount || this.#session !== session) return;
    this.#enter("warned");
    await sleep(noticeMs, undefined, { ref: false });
    closeSession(session);
  }

  #enter(state: "absent" | "proven" | "warned"): void {
    if (this.#state === "closed" || this.#state === state) return;
    this.#state = state;
    this.#onChange();
  }
}

let parsed: { readonly options: object; readonly context: SecureContext } | undefined;

/** Parsing the keys costs more than a handshake, and clients wait for that. */
function secureContextOf({ credentials: { serverCa, serverTls } }: Login): SecureContext {
  const options = { ca: serverCa, ...serverTls };
  if (!parsed || !isDeepStrictEqual(parsed.options, options))
    parsed = { options, context: createSecureContext(options) };
  return parsed.context;
}

function connectionTo({ address }: Candidate, login: Login): pg.ClientConfig {
  const { password = "" } = login.credentials;
  return {
    host: address.host,
    port: address.port,
    database: "postgres",
    user: authUserOf(login),
    password,
    // As PgBouncer's verify-ca: no certificate names a pod's address.
    ssl: { secureContext: secureContextOf(login), checkServerIdentity: () => undefined },
    application_name: hold.watching,
    options: "-c search_path=pg_catalog,pg_temp -c idle_session_timeout=0",
    connectionTimeoutMillis: 5000,
    query_timeout: 10_000,
    keepAlive: true,
    keepAliveInitialDelayMillis: 2000,
  };
}

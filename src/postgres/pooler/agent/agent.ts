import { messageOf } from "../../../kube/errors.ts";
import type { Bell } from "../../agent/bell.ts";
import { log, warner } from "../../agent/log.ts";
import { MetricsEndpoint } from "../../metrics/endpoint.ts";
import type { PoolerSettings } from "../contract.ts";
import { type Configuration, needsVerifiers } from "./configuration.ts";
import { readPoolerCredentials } from "./credentials.ts";
import type { PoolerEnvironment } from "./environment.ts";
import { Lookout } from "./lookout.ts";
import { pgbouncerMetrics } from "./metrics.ts";
import type { Orders } from "./orders.ts";
import type { Pgbouncer } from "./pgbouncer.ts";
import { type Candidate, candidatesOf, type Route, routeOf } from "./route.ts";

const refreshMs = 1000;
/** A stopping pod serves on until its Service has surely dropped it, and then waits a while for open transactions. */
const stopping = { serveMs: 3000, longestMs: 25_000 } as const;

type Login = Pick<Configuration, "settings" | "credentials">;

/** Keeps PgBouncer pointed at the instances that should serve, and has its clients wait while none does. */
export class PoolerAgent {
  readonly #env: PoolerEnvironment;
  readonly #orders: Orders;
  readonly #pgbouncer: Pgbouncer;
  readonly #bell: Bell;
  readonly #metrics: MetricsEndpoint;
  readonly #lookouts = new Map<string, Lookout>();
  readonly #warn = { steer: warner(), refresh: warner(), verifiers: warner() };
  /** The newest settings that PgBouncer accepts, with the Secrets. */
  #login: Login | undefined;
  #verifiers: Configuration["verifiers"] | undefined;
  #judged: PoolerSettings | undefined;
  #refreshedAt = 0;
  #lackSince: number | undefined;
  /** The primary as last seen: its epoch and its address. */
  #reign: string | undefined;
  #course: string | undefined;
  #hasServed = false;
  #stoppingSince: number | undefined;

  constructor(env: PoolerEnvironment, orders: Orders, pgbouncer: Pgbouncer, bell: Bell) {
    this.#env = env;
    this.#orders = orders;
    this.#pgbouncer = pgbouncer;
    this.#bell = bell;
    this.#metrics = new MetricsEndpoint(env.metricsPort, env.listenHost, pgbouncerMetrics(pgbouncer));
  }

  /** It stays ready while clients wait, since its Service would refuse them otherwise. */
  get ready(): boolean {
    return this.#hasServed && this.#stoppingSince === undefined;
  }

  stop(): void {
    this.#stoppingSince ??= performance.now();
    this.#bell.ring();
  }

  async run(): Promise<void> {
    for (;;) {
      if (this.#pgbouncer.state === "exited") throw new Error("PgBouncer has exited");
      this.#warn.refresh(await this.#refresh().then(() => undefined, messageOf));
      const stoppingMs = performance.now() - (this.#stoppingSince ?? Infinity);
      const leaving = stoppingMs > stopping.serveMs;
      if (this.#login) this.#warn.steer(await this.#steer(this.#login, leaving).then(() => undefined, messageOf));
      if (stoppingMs >= 0 && !this.#hasServed) return;
      if (leaving && (this.#pgbouncer.drained || stoppingMs > stopping.longestMs)) return;
      await this.#bell.sleep(250);
    }
  }

  /** Takes up new settings and Secrets. */
  async #refresh(): Promise<void> {
    const { settings } = this.#orders;
    const changed = settings?.digest !== this.#judged?.digest;
    if (!settings || (!changed && performance.now() - this.#refreshedAt < refreshMs)) return;
    this.#refreshedAt = performance.now();
    const credentials = await readPoolerCredentials(this.#env.credentialsFolder);
    const trial = { settings, credentials, servers: [], verifiers: {} };
    const fault = changed ? await this.#pgbouncer.faultIn(trial) : undefined;
    if (changed) await this.#orders.answer(settings, fault);
    if (fault) log("error", `PgBouncer refuses its settings: ${fault}`);
    this.#judged = settings;
    const usable = changed && !fault ? settings : this.#login?.settings;
    if (!usable) return;
    this.#login = { settings: { ...usable, paused: settings.paused }, credentials };
    if (needsVerifiers(this.#pgbouncer.site, usable)) void this.#readVerifiers();
    else this.#verifiers = {};
    await this.#metrics.serve(usable.metricsTls ? credentials.clientTls : undefined);
  }

  /** In the background, since a server that has died never answers. */
  async #readVerifiers(): Promise<void> {
    try {
      const lookout = [...this.#lookouts.values()].find(({ proven }) => proven);
      this.#verifiers = (await lookout?.verifiers()) ?? this.#verifiers;
    } catch (error) {
      this.#warn.verifiers(`cannot read the roles' verifiers: ${messageOf(error)}`);
    }
  }

  async #steer(login: Login, leaving: boolean): Promise<void> {
    const [{ record }, { settings }, pgbouncer] = [this.#orders, login, this.#pgbouncer];
    if (!record) return;
    const route = this.#route(candidatesOf(record, settings.type), login);
    const paused = route.hold || settings.paused || leaving;
    const hosts = route.servers.map(({ host }) => host);
    const reign = `${record.epoch} ${record.members[record.primary]?.address?.host}`;
    // Queries on a primary that has died would never end, and would keep their places in the pool.
    if (settings.type === "rw" && reign !== this.#reign && pgbouncer.state === "running") {
      const databases = await pgbouncer.dropStrays(hosts);
      if (databases.length > 0)
        log("warn", `the primary is gone, so the clients of ${databases.join(", ")} are dropped`);
    }
    this.#reign = reign;

    if (paused && pgbouncer.state === "running") await pgbouncer.setPaused(true);
    await pgbouncer.configure({ ...login, servers: route.servers, verifiers: this.#verifiers ?? {} });
    await pgbouncer.setPaused(paused);
    this.#hasServed ||= !route.hold && hosts.length > 0 && this.#verifiers !== undefined;
    const course = paused ? "its clients wait" : `its clients go to ${hosts.join(", ") || "no instance"}`;
    if (course !== this.#course) log("info", course);
    this.#course = course;

    // A session never gives its server back, so the primary would wait for it in vain.
    if (pgbouncer.drained || !paused || settings.poolMode === "session") {
      for (const lookout of this.#lookouts.values()) lookout.release();
    }
  }

  #route(candidates: readonly Candidate[], login: Login): Route {
    for (const [key, lookout] of this.#lookouts) {
      if (candidates.some((candidate) => candidate.key === key)) continue;
      lookout.close();
      this.#lookouts.delete(key);
    }
    for (const candidate of candidates.filter(({ key }) => !this.#lookouts.has(key))) {
      this.#lookouts.set(candidate.key, new Lookout(candidate, () => this.#login ?? login, this.#bell.ring));
    }
    const proven = candidates.filter(({ key }) => this.#lookouts.get(key)?.proven);
    const now = performance.now();
    this.#lackSince = proven.length > 0 ? undefined : (this.#lackSince ?? now);
    return routeOf(candidates, proven, now - (this.#lackSince ?? now));
  }
}

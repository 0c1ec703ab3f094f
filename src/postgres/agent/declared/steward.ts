import { clusterNames } from "../../../kinds/cluster-names.ts";
import type { Client } from "../../../kube/client.ts";
import { messageOf } from "../../../kube/errors.ts";
import { Secret } from "../../../kube/generated/core.ts";
import type { Stored } from "../../../kube/kind.ts";
import {
  type AccessReport,
  type DatabaseOrder,
  type Outcome,
  ordersIn,
  type ReplicationOrder,
  type RoleOrder,
} from "../../access/declaration.ts";
import { passwordIn } from "../../access/passwords.ts";
import { type AgentEnvironment, replicationUser } from "../../agent-environment.ts";
import { Bell } from "../bell.ts";
import { warner } from "../log.ts";
import { keyReader } from "../read-key.ts";
import type { Session } from "../session.ts";
import { keepDatabase } from "./databases.ts";
import { followSecret } from "./follow-secret.ts";
import { keepReplication, publisherOf } from "./replication.ts";
import { keepRoles, type RoleTask } from "./roles.ts";
import { withDurableSession } from "./statements.ts";

/** Roles are compared with the catalogue this often, which undoes changes made by hand. */
const reviewMs = 60_000;
/** A pod's annotations hold 256 KiB in all. */
const faultBytes = 100_000;

/** One unbroken spell as the serving primary. Nothing that was learnt in one counts in the next. */
interface Term {
  readonly server: object;
  roles: ReadonlyMap<string, Outcome>;
  otherRoles?: string[] | undefined;
  databaseOrders: readonly (DatabaseOrder | ReplicationOrder)[];
  databasesDue?: boolean;
  readonly databases: Map<string, Outcome>;
}

/**
 * Brings roles and databases in line with the operator's orders. It works apart from the agent's main loop, and
 * databases apart from roles, so that a slow statement holds up neither a failover nor a password.
 */
export class Steward {
  readonly #client: Client;
  readonly #env: AgentEnvironment;
  readonly #onAnswer: () => void;
  readonly #roleBell = new Bell();
  readonly #databaseBell = new Bell();
  readonly #watches = new Map<string, AbortController>();
  #term: Term | undefined;
  #retries = 0;

  constructor(client: Client, env: AgentEnvironment, onAnswer: () => void) {
    [this.#client, this.#env, this.#onAnswer] = [client, env, onAnswer];
    void this.#tendRoles();
    void this.#tendDatabases();
  }

  get answers(): Pick<AccessReport, "outcomes" | "otherRoles"> {
    const { roles = [], databases = [], otherRoles } = this.#term ?? {};
    let room = faultBytes;
    const outcomes = [...roles, ...databases].map(([digest, outcome]): [string, Outcome] => {
      if (outcome.faults) room -= Buffer.byteLength(JSON.stringify(outcome.faults));
      const brief = { ...outcome, faults: [{ message: "refused; see the primary's log" }] };
      return [digest, outcome.faults && room < 0 ? brief : outcome];
    });
    return { outcomes: Object.fromEntries(outcomes), otherRoles };
  }

  /** `server` stands for one run of PostgreSQL as the serving primary, and is absent at all other times. */
  serve(server: object | undefined): void {
    if (server === this.#term?.server) return;
    this.#term = server && { server, roles: new Map(), databaseOrders: [], databases: new Map() };
    this.#follow([]);
    this.#onAnswer();
    this.wake();
  }

  readonly wake = (): void => {
    this.#retries = 0;
    this.#roleBell.ring();
  };

  async #tendRoles(): Promise<void> {
    const warn = warner();
    for (;;) {
      const term = this.#term;
      let settled = false;
      try {
        settled = !term || (await this.#keepRoles(term));
        warn(undefined);
      } catch (error) {
        if (term === this.#term) warn(`cannot keep the declared roles: ${messageOf(error)}`);
      }
      await this.#roleBell.sleep(settled ? reviewMs : Math.min(500 * 2 ** this.#retries++, 30_000));
    }
  }

  /** Whether every order is in force. It reads afresh, since a watch may have stalled while this instance was cut off. */
  async #keepRoles(term: Term): Promise<boolean> {
    const declaration = await this.#read(clusterNames(this.#env.cluster).agent);
    if (!declaration) throw new Error("their Secret has been deleted");
    const { roles, replication = [], ...declared } = ordersIn(declaration);
    const databases = [...declared.databases, ...replication];
    const [tasks, refused]: [RoleTask[], Map<string, string>] = [[], new Map()];
    for (const order of roles) {
      const { password, digest } = order;
      if (password?.from === "secret") {
        const secret = await this.#read(password.secret);
        try {
          const secretVersion = secret?.metadata.resourceVersion;
          tasks.push({ order, password: passwordIn(secret, password.secret, order.name), secretVersion });
        } catch (error) {
          refused.set(digest, messageOf(error));
          tasks.push({ order });
        }
      } else if (password?.from === "verifier") {
        tasks.push({ order, password: password.verifier, secretVersion: password.secretVersion });
      } else tasks.push({ order, password: password && null });
    }
    if (term !== this.#term) return true;
    this.#follow(roles.flatMap(({ password }) => (password?.from === "secret" ? [password.secret] : [])));
    await withDurableSession(this.#env, "postgres", async (session) => {
      const outcomes = await keepRoles(session, tasks);
      for (const [digest, message] of refused) outcomes.set(digest, { faults: [{ message }] });
      [term.roles, term.otherRoles] = [outcomes, await otherRoles(session, roles)];
    });
    [term.databaseOrders, term.databasesDue] = [databases, true];
    for (const digest of term.databases.keys()) {
      if (!databases.some((order) => order.digest === digest)) term.databases.delete(digest);
    }
    this.#onAnswer();
    this.#databaseBell.ring();
    return (
      [...term.roles.values()].every(isInForce) &&
      databases.every(({ digest }) => isInForce(term.databases.get(digest)))
    );
  }

  /** Each pass over the roles sets it off, so it works from fresh orders and shares their retries. */
  async #tendDatabases(): Promise<void> {
    const warn = warner();
    for (;;) {
      await this.#databaseBell.sleep(reviewMs);
      const term = this.#term;
      if (!term?.databasesDue) continue;
      term.databasesDue = false;
      // New orders first: a drop that is refused takes seconds each time.
      const tried = ({ digest }: { digest: string }): number => Number(term.databases.has(digest));
      for (const order of [...term.databaseOrders].sort((one, other) => tried(one) - tried(other))) {
        const stands = term === this.#term && term.databaseOrders.some(({ digest }) => digest === order.digest);
        try {
          if (stands) await this.#keep(order, term);
        } catch (error) {
          if (term === this.#term) warn(`cannot keep ${order.spec.name}: ${messageOf(error)}`);
        }
      }
    }
  }

  async #keep(order: DatabaseOrder | ReplicationOrder, term: Term): Promise<void> {
    const [env, read] = [this.#env, keyReader(this.#client, this.#env.pod.namespace)];
    if (isInForce(term.databases.get(order.digest))) {
      // A publisher's password or certificate may have changed.
      if (isReplication(order)) await publisherOf(env, order, read);
      return;
    }
    const outcome = isReplication(order)
      ? await keepReplication(env, order, read)
      : await keepDatabase(env, order.spec);
    term.databases.set(order.digest, outcome);
    this.#onAnswer();
  }

  #read(name: string): Promise<Stored<Secret> | undefined> {
    return this.#client.get(Secret, { namespace: this.#env.pod.namespace, name }, { timeoutMs: 5000 });
  }

  #follow(names: readonly string[]): void {
    for (const [name, watching] of this.#watches) {
      if (names.includes(name)) continue;
      watching.abort();
      this.#watches.delete(name);
    }
    for (const name of names.filter((wanted) => !this.#watches.has(wanted))) {
      const watching = new AbortController();
      this.#watches.set(name, watching);
      void followSecret(this.#client, { namespace: this.#env.pod.namespace, name }, watching.signal, this.wake);
    }
  }
}

function isReplication(order: DatabaseOrder | ReplicationOrder): order is ReplicationOrder {
  return "dbname" in order.spec;
}

function isInForce(outcome: Outcome | undefined): boolean {
  return outcome !== undefined && outcome.faults === undefined;
}

/** For `managedRolesStatus`, which only a Cluster with `managed.roles` has. */
async function otherRoles(session: Session, orders: readonly RoleOrder[]): Promise<string[] | undefined> {
  const declared = orders.filter(({ attributes }) => attributes);
  if (declared.every(({ holder }) => holder)) return undefined;
  const { rows } = await session.query<{ name: string }>(
    "SELECT rolname AS name FROM pg_roles WHERE rolname !~ '^(cn)?pg_' AND rolname <> ALL ($1) ORDER BY 1 LIMIT 100",
    [["postgres", replicationUser, ...declared.map(({ name }) => name)]],
  );
  return rows.map(({ name }) => name);
}

/** The clients of writers.fixture.ts, in a process of their own inside the cluster's network. */
import { randomInt } from "node:crypto";
import { once } from "node:events";
import { createSecureContext } from "node:tls";
import pg from "pg";
import { type Acknowledgement, type Failure, Ledger, ledgerTable } from "../src/postgres/ledger.fixture.ts";
import { eventually } from "../src/testing/eventually.ts";

/** Sent at the start, and again when the hosts change. */
export interface WritersOrder {
  readonly hosts: readonly string[];
  /** As libpq's `target_session_attrs=read-write`. */
  readonly seeksPrimary: boolean;
  readonly login: { readonly user: string; readonly password: string; readonly database: string };
  readonly clients: number;
  readonly timeoutMs: number;
}

process.on("disconnect", () => process.exit(0));
let order: WritersOrder = (await once(process, "message"))[0];
process.on("message", (message: WritersOrder) => {
  order = message;
});

const ssl = { secureContext: createSecureContext(), rejectUnauthorized: false };

/** Tries the hosts in order, each with its own time-out, as libpq does. */
async function connect(): Promise<pg.Client> {
  const { hosts, seeksPrimary, login, timeoutMs } = order;
  let problem: unknown = new Error("no instance takes writes");
  for (const host of hosts) {
    const timeouts = { connectionTimeoutMillis: timeoutMs, query_timeout: timeoutMs };
    const client = new pg.Client({ ...login, ...timeouts, host, port: 5432, ssl });
    // A connection that breaks while idle fails its next query.
    client.on("error", () => client.connection.stream.destroy());
    try {
      await client.connect();
      if (!seeksPrimary) return client;
      if ((await client.query("SHOW transaction_read_only")).rows[0]?.transaction_read_only === "off") return client;
    } catch (error) {
      problem = error;
    }
    client.connection.stream.destroy();
  }
  throw problem;
}

await eventually(
  "the table to be made",
  async () => {
    const client = await connect();
    return client.query(ledgerTable).finally(() => client.connection.stream.destroy());
  },
  { timeoutMs: 120_000 },
);

class Reporting extends Ledger {
  override note(outcome: Acknowledgement | Failure): void {
    // Only the parent's leaving makes this fail.
    process.send?.(outcome, undefined, {}, (error) => error && process.exit(0));
  }
}

// Several sets of writers may share the table.
new Reporting(connect, order.clients, randomInt(2 ** 20) * 2 ** 32);

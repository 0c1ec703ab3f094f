import pg from "pg";
import { z } from "zod";
import type { Publication, Subscription } from "../../../kinds/logical-replication.ts";
import { messageOf } from "../../../kube/errors.ts";
import type { Outcome, ReplicationOrder } from "../../access/declaration.ts";
import type { AgentEnvironment } from "../../agent-environment.ts";
import { type Keywords, keywordsFor, rowsOn } from "../external-server.ts";
import { connectionString, identifier, literal } from "../quote.ts";
import type { ReadKey } from "../read-key.ts";
import type { Session } from "../session.ts";
import { Refusal, refusalOf, rowOf, runAll, withDurableSession } from "./statements.ts";

type Parameters = Readonly<Record<string, string>>;

/** The publisher's keywords. Its keys are written afresh, to files that each new connection of the subscription reads. */
export async function publisherOf(env: AgentEnvironment, { server, spec }: ReplicationOrder, read: ReadKey) {
  if (!server || !("publicationName" in spec)) return undefined;
  const keywords = await keywordsFor(server, `${env.runFolder}/external/${server.name}`, read).catch(refuse);
  return { ...keywords, dbname: spec.publicationDBName ?? keywords.dbname ?? spec.dbname };
}

function refuse(error: unknown): never {
  throw new Refusal(messageOf(error));
}

export async function keepReplication(env: AgentEnvironment, order: ReplicationOrder, read: ReadKey): Promise<Outcome> {
  const { spec, absent = false } = order;
  const message = await refusalOf(() =>
    withDurableSession(env, spec.dbname, async (session) => {
      if ("target" in spec) return keepPublication(session, spec, absent);
      const publisher = await publisherOf(env, order, read);
      await keepSubscription(session, spec, publisher, absent).catch((error: unknown) => {
        // Here it is the publisher that cannot be reached.
        throw error instanceof pg.DatabaseError && error.severity === "ERROR" ? new Refusal(error.message) : error;
      });
      if (order.syncSequences && publisher && !absent) await copySequences(session, publisher);
    }).catch((error: unknown) => {
      const databaseIsGone = error instanceof pg.DatabaseError && error.code === "3D000";
      if (!(absent && databaseIsGone)) throw error;
    }),
  );
  return message ? { faults: [{ message }] } : {};
}

function list(parameters: Parameters = {}): string {
  const pairs = Object.entries(parameters).map(([name, value]) => `${identifier(name)} = ${literal(value)}`);
  return pairs.length > 0 ? `(${pairs.join(", ")})` : "";
}

async function keepPublication(session: Session, spec: Publication["spec"], absent: boolean): Promise<void> {
  const publication = `PUBLICATION ${identifier(spec.name)}`;
  if (absent) return runAll(session, [`DROP PUBLICATION IF EXISTS ${identifier(spec.name)}`]);
  const objects = spec.target.objects
    ?.map(({ table, tablesInSchema = "" }) => {
      if (!table) return `TABLES IN SCHEMA ${identifier(tablesInSchema)}`;
      const columns = table.columns?.length ? ` (${table.columns.map(identifier).join(", ")})` : "";
      return `TABLE ${table.only ? "ONLY " : ""}${identifier(table.schema ?? "public")}.${identifier(table.name)}${columns}`;
    })
    .join(", ");
  const options = list(spec.parameters);
  const sql = "SELECT puballtables AS everything FROM pg_publication WHERE pubname = $1";
  const held = await rowOf<{ everything: boolean }>(session, sql, spec.name);
  if (!held)
    return runAll(session, [`CREATE ${publication} FOR ${objects ?? "ALL TABLES"} ${options && `WITH ${options}`}`]);
  if (held.everything !== (objects === undefined)) {
    throw new Refusal(
      `the publication exists ${held.everything ? "for" : "without"} allTables, which cannot be changed`,
    );
  }
  await runAll(session, [
    objects && `ALTER ${publication} SET ${objects}`,
    options && `ALTER ${publication} SET ${options}`,
  ]);
}

/** PostgreSQL takes these only when a subscription is made, or while it is disabled. */
const atCreation = ["connect", "create_slot", "enabled", "copy_data", "slot_name", "two_phase", "failover"];

async function keepSubscription(
  session: Session,
  spec: Subscription["spec"],
  publisher: Keywords | undefined,
  absent: boolean,
): Promise<void> {
  const subscription = `SUBSCRIPTION ${identifier(spec.name)}`;
  if (absent) return runAll(session, [`DROP SUBSCRIPTION IF EXISTS ${identifier(spec.name)}`]);
  if (!publisher)
    throw new Refusal(
      `the Cluster's externalClusters has no entry ${spec.externalClusterName} with connectionParameters`,
    );
  const [connection, publication] = [literal(connectionString(publisher)), identifier(spec.publicationName)];
  // The publisher forgets what is confirmed, so a failover here must not lose it.
  const parameters: Parameters = { synchronous_commit: "on", ...spec.parameters };
  const sql = `SELECT FROM pg_subscription JOIN pg_database d ON d.oid = subdbid
               WHERE subname = $1 AND datname = current_database()`;
  if (!(await rowOf(session, sql, spec.name))) {
    return runAll(session, [
      `CREATE ${subscription} CONNECTION ${connection} PUBLICATION ${publication} WITH ${list(parameters)}`,
    ]);
  }
  const changeable = Object.fromEntries(Object.entries(parameters).filter(([name]) => !atCreation.includes(name)));
  const enabled = ![parameters.enabled, parameters.connect].some((value) => /^(false|off)$/i.test(value ?? ""));
  await runAll(session, [
    `ALTER ${subscription} CONNECTION ${connection}`,
    `ALTER ${subscription} SET ${list(changeable)}`,
    `ALTER ${subscription} ${enabled ? "ENABLE" : "DISABLE"}`,
  ]);
  const refresh = list({ refresh: String(enabled), copy_data: parameters.copy_data ?? "true" });
  await runAll(session, [`ALTER ${subscription} SET PUBLICATION ${publication} WITH ${refresh}`]);
}

const sequences = z.array(z.object({ name: z.string(), value: z.string().nullable(), readable: z.boolean() }));

/** Logical replication leaves sequences out. Each that exists here too is moved up to the publisher's, and never back. */
async function copySequences(session: Session, publisher: Keywords): Promise<void> {
  const query = `
    SELECT format('%I.%I', schemaname, sequencename) AS name, last_value::text AS value,
           has_sequence_privilege(c.oid, 'SELECT, USAGE') AS readable
    FROM pg_sequences JOIN pg_namespace n ON nspname = schemaname JOIN pg_class c ON (relnamespace, relname) = (n.oid, sequencename)`;
  for (const { name, value, readable } of sequences.parse(await rowsOn(publisher, query).catch(refuse))) {
    const sql =
      "SELECT seqincrement > 0 AS rises, pg_sequence_last_value(seqrelid)::text AS value FROM pg_sequence WHERE seqrelid = to_regclass($1)";
    const here = await rowOf<{ rises: boolean; value: string | null }>(session, sql, name);
    if (here && !readable) throw new Refusal(`the publisher's user may not read the sequence ${name}`);
    if (!here || value === null || (here.value !== null && BigInt(value) > BigInt(here.value) !== here.rises)) continue;
    await session.query("SELECT setval($1::regclass, $2)", [name, value]);
  }
}

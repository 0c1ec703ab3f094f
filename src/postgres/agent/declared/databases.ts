import type { Database } from "../../../kinds/database.ts";
import type { Outcome } from "../../access/declaration.ts";
import type { AgentEnvironment } from "../../agent-environment.ts";
import { identifier, literal } from "../quote.ts";
import type { Session } from "../session.ts";
import { keepExtension, keepSchema } from "./contents.ts";
import { keepServer, keepWrapper } from "./foreign-data.ts";
import { Refusal, refusalOf, rowOf, runAll, withClauses, withDurableSession } from "./statements.ts";

type Spec = Database["spec"];

const creationOptions = [
  ["encoding", "ENCODING"],
  ["locale", "LOCALE"],
  ["localeProvider", "LOCALE_PROVIDER"],
  ["localeCollate", "LC_COLLATE"],
  ["localeCType", "LC_CTYPE"],
  ["icuLocale", "ICU_LOCALE"],
  ["icuRules", "ICU_RULES"],
  ["builtinLocale", "BUILTIN_LOCALE"],
  ["collationVersion", "COLLATION_VERSION"],
] as const;

interface Held extends Required<Pick<Spec, "owner" | "tablespace" | "isTemplate" | "allowConnections">> {
  readonly connectionLimit: number;
  readonly encoding: string;
  readonly encodedAsAsked: boolean | null;
  readonly localeProvider: string;
  readonly localeCollate: string;
  readonly localeCType: string;
}

/** Changes only what differs, and never drops by force or by cascade. */
export async function keepDatabase(env: AgentEnvironment, spec: Spec): Promise<Outcome> {
  const faults: NonNullable<Outcome["faults"]> = [];
  const message = await refusalOf(async () => {
    await withDurableSession(env, "postgres", (session) => keepItself(session, spec));
    const parts = spec.ensure === "present" ? partsOf(spec) : [];
    if (parts.length === 0) return;
    await withDurableSession(env, spec.name, async (session) => {
      for (const { part, keep } of parts) {
        const message = await refusalOf(() => keep(session));
        if (message) faults.push({ part, message });
      }
    });
  });
  if (message) faults.push({ message });
  return faults.length > 0 ? { faults } : {};
}

/** Each kind may rest on those before it, so they are made in this order and dropped in the reverse. */
function partsOf({ schemas, extensions, fdws, servers }: Spec) {
  const of = <Entry extends { readonly name: string; readonly ensure: string }>(
    list: string,
    entries: readonly Entry[] | undefined,
    keep: (session: Session, entry: Entry) => Promise<void>,
  ) =>
    (entries ?? []).map((entry) => ({
      part: `${list}/${entry.name}`,
      present: entry.ensure === "present",
      keep: (session: Session) => keep(session, entry),
    }));
  const parts = [
    ...of("schemas", schemas, keepSchema),
    ...of("extensions", extensions, keepExtension),
    ...of("fdws", fdws, keepWrapper),
    ...of("servers", servers, keepServer),
  ];
  return [...parts.filter(({ present }) => present), ...parts.filter(({ present }) => !present).reverse()];
}

async function keepItself(session: Session, spec: Spec): Promise<void> {
  const held = await rowOf<Held>(
    session,
    `SELECT pg_get_userbyid(datdba) AS owner, spcname AS tablespace, datistemplate AS "isTemplate",
            datallowconn AS "allowConnections", datconnlimit AS "connectionLimit",
            pg_encoding_to_char(encoding) AS encoding, encoding = pg_char_to_encoding($2) AS "encodedAsAsked",
            CASE datlocprovider WHEN 'i' THEN 'icu' WHEN 'b' THEN 'builtin' ELSE 'libc' END AS "localeProvider",
            datcollate AS "localeCollate", datctype AS "localeCType"
     FROM pg_database JOIN pg_tablespace ON pg_tablespace.oid = dattablespace WHERE datname = $1`,
    spec.name,
    spec.encoding || null,
  );
  const [database, owner] = [`DATABASE ${identifier(spec.name)}`, identifier(spec.owner)];
  if (held) refuseOtherLocale(spec, held);
  if (spec.ensure === "absent") {
    await runAll(session, [held?.isTemplate && `ALTER ${database} IS_TEMPLATE false`]);
    return runAll(session, [held && `DROP ${database}`]);
  }
  const differs = (field: keyof Held & keyof Spec): boolean =>
    spec[field] !== undefined && spec[field] !== held?.[field];
  const settings = [
    differs("isTemplate") && `IS_TEMPLATE ${spec.isTemplate === true}`,
    differs("allowConnections") && `ALLOW_CONNECTIONS ${spec.allowConnections === true}`,
    differs("connectionLimit") && `CONNECTION LIMIT ${Number(spec.connectionLimit)}`,
  ];
  const tablespace = differs("tablespace") && spec.tablespace && `TABLESPACE ${identifier(spec.tablespace)}`;
  if (!held) {
    const options = creationOptions.map(([field, option]) => spec[field] && `${option} ${literal(spec[field])}`);
    const template = spec.template && `TEMPLATE ${identifier(spec.template)}`;
    const clauses = [`OWNER ${owner}`, template, tablespace, ...options, ...settings];
    return runAll(session, [withClauses(`CREATE ${database}`, clauses)]);
  }
  await runAll(session, [
    differs("owner") && `ALTER ${database} OWNER TO ${owner}`,
    withClauses(`ALTER ${database}`, settings),
  ]);
  await runAll(session, [tablespace && `ALTER ${database} SET ${tablespace}`]);
}

/** These are fixed when a database is made, so one that exists may not be the one that was meant. */
function refuseOtherLocale(spec: Spec, held: Held): void {
  const plain = (name: string): string =>
    name
      .toLowerCase()
      .replaceAll("-", "")
      .replace(/^posix$/, "c");
  const field = (["encoding", "localeProvider", "localeCollate", "localeCType"] as const).find((name) =>
    name === "encoding" ? held.encodedAsAsked === false : spec[name] && plain(spec[name]) !== plain(held[name]),
  );
  if (field) throw new Refusal(`the database exists with the ${field} ${held[field]}, which cannot be changed`);
}

/** The foreign data wrappers and foreign servers of a database. */
import { identifier, literal } from "../quote.ts";
import type { Session } from "../session.ts";
import type { EntryOf } from "./contents.ts";
import { Refusal, rowOf, runAll, withClauses } from "./statements.ts";

interface Held {
  /** Each is `name=value`. */
  readonly options: readonly string[] | null;
  readonly users: readonly string[];
}

const usersIn = (acl: string): string =>
  `ARRAY(SELECT CASE grantee WHEN 0 THEN 'public' ELSE pg_get_userbyid(grantee)::text END FROM aclexplode(${acl}))`;

export async function keepWrapper(session: Session, entry: EntryOf<"fdws">): Promise<void> {
  const held = await rowOf<Held & { owner: string; handler: number; validator: number }>(
    session,
    `SELECT pg_get_userbyid(fdwowner) AS owner, fdwhandler::oid AS handler, fdwvalidator::oid AS validator,
            fdwoptions AS options, ${usersIn("fdwacl")} AS users
     FROM pg_foreign_data_wrapper WHERE fdwname = $1`,
    entry.name,
  );
  const wrapper = `FOREIGN DATA WRAPPER ${identifier(entry.name)}`;
  if (entry.ensure === "absent") return runAll(session, [held && `DROP ${wrapper}`]);
  const clauses: (string | undefined)[] = [];
  for (const use of ["handler", "validator"] as const) {
    const name = entry[use];
    if (!name) continue;
    const found = name === "-" ? undefined : await trustedFunction(session, use, name);
    if ((found?.oid ?? 0) !== (held?.[use] ?? 0)) clauses.push(found ? `${use} ${found.name}` : `NO ${use}`);
  }
  await runAll(session, [
    !held && `CREATE ${wrapper}`,
    withClauses(`ALTER ${wrapper}`, [...clauses, optionsClause(entry, held)]),
    entry.owner && entry.owner !== held?.owner && `ALTER ${wrapper} OWNER TO ${identifier(entry.owner)}`,
    ...usageStatements(wrapper, entry, held),
  ]);
}

export async function keepServer(session: Session, entry: EntryOf<"servers">): Promise<void> {
  const held = await rowOf<Held & { fdw: string }>(
    session,
    `SELECT fdwname AS fdw, srvoptions AS options, ${usersIn("srvacl")} AS users
     FROM pg_foreign_server JOIN pg_foreign_data_wrapper AS wrapper ON wrapper.oid = srvfdw WHERE srvname = $1`,
    entry.name,
  );
  const server = `SERVER ${identifier(entry.name)}`;
  if (entry.ensure === "absent") return runAll(session, [held && `DROP ${server}`]);
  if (held && held.fdw !== entry.fdw) throw new Refusal(`it exists with the fdw ${held.fdw}, which cannot be changed`);
  const options = optionsClause(entry, held);
  await runAll(session, [
    held
      ? withClauses(`ALTER ${server}`, [options])
      : withClauses(`CREATE ${server}`, [`FOREIGN DATA WRAPPER ${identifier(entry.fdw)}`, options]),
    ...usageStatements(`FOREIGN ${server}`, entry, held),
  ]);
}

/** A validator runs as the superuser, so a function of that name that the database's owner has made does not count. */
async function trustedFunction(
  session: Session,
  use: "handler" | "validator",
  name: string,
): Promise<{ oid: number; name: string }> {
  const { rows } = await session.query<{ oid: number; name: string }>(
    `SELECT pg_proc.oid, format('%I.%I', nspname, proname) AS name
     FROM pg_proc JOIN pg_namespace ON pg_namespace.oid = pronamespace JOIN pg_roles ON pg_roles.oid = proowner
     WHERE rolsuper AND $1 IN (proname::text, nspname || '.' || proname)
       AND (prorettype = 'fdw_handler'::regtype AND pronargs = 0) = $2
       AND ($2 OR oidvectortypes(proargtypes) = 'text[], oid')`,
    [name, use === "handler"],
  );
  const [found, another] = rows;
  if (!found) throw new Refusal(`no ${use} named ${name} belongs to a superuser`);
  if (another) throw new Refusal(`several schemas have a ${use} named ${name}; write it as SCHEMA.${name}`);
  return found;
}

type Shared = Pick<EntryOf<"servers">, "options" | "usage">;

function optionsClause({ options = [] }: Shared, held: Held | undefined): string | undefined {
  const changes = options.flatMap(({ name, value, ensure }) => {
    const current = held?.options?.find((option) => option.startsWith(`${name}=`));
    if (ensure === "absent") return current ? [`DROP ${identifier(name)}`] : [];
    return current === `${name}=${value}` ? [] : [`${current ? "SET " : ""}${identifier(name)} ${literal(value)}`];
  });
  return changes.length > 0 ? `OPTIONS (${changes.join(", ")})` : undefined;
}

function usageStatements(object: string, { usage = [] }: Shared, held: Held | undefined): string[] {
  return usage
    .filter(({ name, type }) => (type === "grant") !== (held?.users.includes(name) ?? false))
    .map(
      ({ name, type }) =>
        `${type === "grant" ? `GRANT USAGE ON ${object} TO` : `REVOKE USAGE ON ${object} FROM`} ${identifier(name)}`,
    );
}

import type { Outcome, RoleAttributes, RoleOrder } from "../../access/declaration.ts";
import { verifierFor } from "../../access/passwords.ts";
import { identifier, literal } from "../quote.ts";
import type { Session } from "../session.ts";
import { Refusal, refusalOf, runAll, withClauses } from "./statements.ts";

const flags = ["login", "superuser", "createdb", "createrole", "replication", "bypassrls", "inherit"] as const;

interface Role extends Readonly<Record<(typeof flags)[number], boolean>> {
  readonly connectionLimit: number;
  readonly name: string;
  readonly validUntilMs: number;
  readonly verifier: string | null;
  readonly comment: string | null;
}

interface Membership {
  readonly member: string;
  readonly parent: string;
  readonly grantor: string;
  readonly inherit: boolean;
}

const rolesQuery = `
  SELECT rolname AS name, rolcanlogin AS login, rolsuper AS superuser, rolcreatedb AS createdb,
         rolcreaterole AS createrole, rolreplication AS replication, rolbypassrls AS bypassrls, rolinherit AS inherit,
         rolconnlimit AS "connectionLimit", rolpassword AS verifier, shobj_description(oid, 'pg_authid') AS comment,
         extract(epoch FROM coalesce(rolvaliduntil, 'infinity'))::float8 * 1000 AS "validUntilMs"
  FROM pg_authid WHERE rolname = ANY ($1)`;

/** PostgreSQL gives whoever creates a role the right to administer it, and no other. That is no membership to revoke. */
const membershipsQuery = `
  SELECT rolname AS member, pg_get_userbyid(roleid) AS parent, pg_get_userbyid(grantor) AS grantor,
         inherit_option AS inherit
  FROM pg_auth_members JOIN pg_authid ON pg_authid.oid = member
  WHERE rolname = ANY ($1) AND (inherit_option OR set_option OR NOT admin_option)`;

/** A role's order, with the password that it is to have: text or a verifier, `null` for none, or left alone. */
export interface RoleTask {
  readonly order: RoleOrder;
  readonly password?: string | null;
  readonly secretVersion?: string;
}

/** Changes only what differs. Memberships come after all the roles, so the order of a list does not matter. */
export async function keepRoles(session: Session, tasks: readonly RoleTask[]): Promise<Map<string, Outcome>> {
  const outcomes = new Map<string, Outcome>();
  const faults = (message: string | undefined): Outcome => (message ? { faults: [{ message }] } : {});
  const names = tasks.map(({ order }) => order.name);
  const held = new Map((await session.query<Role>(rolesQuery, [names])).rows.map((role) => [role.name, role]));
  for (const task of tasks) {
    const refusal = await refusalOf(() => keepRole(session, task, held.get(task.order.name)));
    outcomes.set(task.order.digest, refusal ? faults(refusal) : { secretVersion: task.secretVersion });
  }
  const memberships = (await session.query<Membership>(membershipsQuery, [names])).rows;
  for (const { name, attributes, digest } of tasks.map(({ order }) => order)) {
    const outcome = outcomes.get(digest);
    if (attributes?.ensure !== "present" || outcome?.faults) continue;
    const own = memberships.filter(({ member }) => member === name);
    const refusal = await refusalOf(() => keepMemberships(session, name, attributes, own));
    if (refusal) outcomes.set(digest, { ...outcome, ...faults(refusal) });
  }
  return outcomes;
}

async function keepRole(session: Session, { order, password }: RoleTask, held: Role | undefined): Promise<void> {
  const { name, attributes } = order;
  const role = identifier(name);
  if (attributes?.ensure === "absent") return runAll(session, [held && `DROP ROLE ${role}`]);
  if (!held && !attributes) throw new Refusal(`role ${role} does not exist`);
  const verifier = password && verifierFor(password, held?.verifier);
  const clauses = [
    ...(attributes ? attributeClauses(attributes, held) : []),
    verifier !== undefined && verifier !== held?.verifier && `PASSWORD ${verifier ? literal(verifier) : "NULL"}`,
  ];
  const comment = attributes?.comment ?? "";
  await runAll(session, [
    withClauses(`${held ? "ALTER" : "CREATE"} ROLE ${role}`, clauses),
    attributes && comment !== (held?.comment ?? "") && `COMMENT ON ROLE ${role} IS ${literal(comment)}`,
  ]);
}

function attributeClauses(wanted: RoleAttributes, held: Role | undefined): (string | false)[] {
  const [heldMs, wantedMs] = [
    held?.validUntilMs ?? Infinity,
    wanted.validUntil ? Date.parse(wanted.validUntil) : Infinity,
  ];
  // PostgreSQL counts in microseconds.
  const validAsAsked = heldMs === wantedMs || Math.abs(heldMs - wantedMs) <= 1;
  return [
    ...flags.map((flag) => (wanted[flag] ?? false) !== held?.[flag] && `${wanted[flag] ? "" : "no"}${flag}`),
    wanted.connectionLimit !== held?.connectionLimit && `CONNECTION LIMIT ${Number(wanted.connectionLimit)}`,
    !validAsAsked && `VALID UNTIL ${literal(wanted.validUntil ?? "infinity")}`,
  ];
}

async function keepMemberships(
  session: Session,
  name: string,
  { inRoles = [], inherit }: RoleAttributes,
  rows: readonly Membership[],
): Promise<void> {
  const role = identifier(name);
  // A grant keeps the `inherit` that its member had at the time, so it is made again when that changes.
  const stale = rows.filter((row) => !inRoles.includes(row.parent) || (row.inherit && !inherit));
  const missing = inRoles.filter((parent) => !rows.some((row) => row.parent === parent && row.inherit === inherit));
  // Apart from the grants, so that a misspelt one does not leave a right in place that was taken away.
  await runAll(
    session,
    stale.map(({ parent, grantor }) => {
      const what = inRoles.includes(parent) ? "INHERIT OPTION FOR " : "";
      return `REVOKE ${what}${identifier(parent)} FROM ${role} GRANTED BY ${identifier(grantor)}`;
    }),
  );
  await runAll(
    session,
    missing.map((parent) => `GRANT ${identifier(parent)} TO ${role} WITH INHERIT ${inherit === true}, SET true`),
  );
}

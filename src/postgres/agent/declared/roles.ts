import type { Outcome, RoleAttributes, RoleOrder } from "../../access/declaration.ts";
import { verifierFor } from "../../access/passwords.ts";
import { identifier, literal } from "../quote.ts";
import type { Session } from "../session.ts";
import { Refusal, refusalOf, rowOf, runAll, withClauses } from "./statements.ts";

const flags = ["login", "superuser", "createdb", "createrole", "replication", "bypassrls", "inherit"] as const;

interface Role extends Readonly<Record<(typeof flags)[number], boolean>> {
  readonly connectionLimit: number;
  readonly validAsAsked: boolean;
  readonly verifier: string | null;
  readonly comment: string | null;
}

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
  for (const task of tasks) {
    const refusal = await refusalOf(() => keepRole(session, task));
    outcomes.set(task.order.digest, refusal ? faults(refusal) : { secretVersion: task.secretVersion });
  }
  for (const { name, attributes, digest } of tasks.map(({ order }) => order)) {
    const outcome = outcomes.get(digest);
    if (attributes?.ensure !== "present" || outcome?.faults) continue;
    outcomes.set(digest, { ...outcome, ...faults(await refusalOf(() => keepMemberships(session, name, attributes))) });
  }
  return outcomes;
}

async function keepRole(session: Session, { order: { name, attributes }, password }: RoleTask): Promise<void> {
  const held = await rowOf<Role>(
    session,
    `SELECT rolcanlogin AS login, rolsuper AS superuser, rolcreatedb AS createdb, rolcreaterole AS createrole,
            rolreplication AS replication, rolbypassrls AS bypassrls, rolinherit AS inherit,
            rolconnlimit AS "connectionLimit", rolpassword AS verifier, shobj_description(oid, 'pg_authid') AS comment,
            coalesce(rolvaliduntil, 'infinity') = $2::timestamptz AS "validAsAsked"
     FROM pg_authid WHERE rolname = $1`,
    name,
    attributes?.validUntil ?? "infinity",
  );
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
  const validAsAsked = held?.validAsAsked ?? wanted.validUntil === undefined;
  return [
    ...flags.map((flag) => (wanted[flag] ?? false) !== held?.[flag] && `${wanted[flag] ? "" : "no"}${flag}`),
    wanted.connectionLimit !== held?.connectionLimit && `CONNECTION LIMIT ${Number(wanted.connectionLimit)}`,
    !validAsAsked && `VALID UNTIL ${literal(wanted.validUntil ?? "infinity")}`,
  ];
}

async function keepMemberships(session: Session, name: string, { inRoles = [], inherit }: RoleAttributes) {
  // PostgreSQL gives whoever creates a role the right to administer it, and no other. That is no membership to revoke.
  const { rows } = await session.query<{ parent: string; grantor: string; inherit: boolean }>(
    `SELECT pg_get_userbyid(roleid) AS parent, pg_get_userbyid(grantor) AS grantor, inherit_option AS inherit
     FROM pg_auth_members WHERE pg_get_userbyid(member) = $1 AND (inherit_option OR set_option OR NOT admin_option)`,
    [name],
  );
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

/** Turns a Cluster's roles, and the objects that name it, into orders for its primary. Pure but for new salts. */
import type { Cluster } from "../../kinds/cluster.ts";
import { Database } from "../../kinds/database.ts";
import { DatabaseRole } from "../../kinds/database-role.ts";
import { unsupportedFields } from "../../kinds/unsupported-fields.ts";
import { messageOf } from "../../kube/errors.ts";
import type { Secret } from "../../kube/generated/core.ts";
import type { Stored } from "../../sdk/index.ts";
import { type DatabaseOrder, type Holder, type Orders, type RoleOrder, withDigest } from "./declaration.ts";
import { type Login, superuser } from "./logins.ts";
import { passwordIn, verifierFor } from "./passwords.ts";

/** A Secret holds 1 MiB, and the certificates need some of it. */
export const ordersLimit = { objects: 1000, bytes: 500_000 } as const;

export type Declared = Stored<Database> | Stored<DatabaseRole>;
type RoleSpec = NonNullable<NonNullable<Cluster["spec"]["managed"]>["roles"]>[number];

export interface Declarations {
  readonly cluster: Cluster;
  /** Those whose Secret is usable. */
  readonly logins: readonly Login[];
  readonly roles: readonly Stored<DatabaseRole>[];
  readonly databases: readonly Stored<Database>[];
  readonly secret: (name: string) => Stored<Secret> | undefined;
  readonly previous: Orders | undefined;
}

export function ordersOf(declarations: Declarations): Orders {
  const { cluster, previous } = declarations;
  const inline = cluster.spec.managed?.roles ?? [];
  const roles = inline.map((role) => roleOrder(role, undefined, declarations));
  const databases: DatabaseOrder[] = [];
  const room: { objects: number; bytes: number } = { ...ordersLimit };
  const fits = (order: object): boolean => {
    room.bytes -= Buffer.byteLength(JSON.stringify(order));
    return --room.objects >= 0 && room.bytes >= 0;
  };
  for (const order of roles) fits(order);

  const free = declarations.roles.filter(({ spec }) => !inline.some(({ name }) => name === spec.name));
  for (const object of [
    ...holders(free, previous?.roles),
    ...holders(declarations.databases, previous?.databases),
  ].sort(byAge)) {
    if (unsupportedIn(object).length > 0) continue;
    const { name, uid, generation, deletionTimestamp } = object.metadata;
    const [holder, ending] = [{ name, uid, generation }, deletionTimestamp ? ({ ensure: "absent" } as const) : {}];
    if (object.kind === "Database") {
      const order = withDigest({ name: object.spec.name, holder, spec: { ...object.spec, ...ending } });
      if (fits(order)) databases.push(order);
    } else {
      const { cluster: _, databaseRoleReclaimPolicy, clientCertificate, ...spec } = object.spec;
      const order = roleOrder({ ...spec, ...ending }, holder, declarations);
      if (fits(order)) roles.push(order);
    }
  }

  const logins = declarations.logins
    .filter(({ role }) => !roles.some(({ name }) => name === role))
    .map(({ role, secret }): RoleOrder => withDigest({ name: role, password: { from: "secret", secret } }));
  if (!cluster.spec.enableSuperuserAccess) logins.push(withDigest({ name: superuser, password: { from: "nowhere" } }));
  const full = room.objects < 0 || room.bytes < 0 || undefined;
  return { version: 1, roles: [...logins, ...roles], databases, full };
}

/** What got past admission. */
export function unsupportedIn({ kind, spec }: Declared): string[] {
  return unsupportedFields(kind === "Database" ? Database : DatabaseRole, spec);
}

export function dropsOnDeletion(object: Declared): boolean {
  const policy = object.kind === "Database" ? object.spec.databaseReclaimPolicy : object.spec.databaseRoleReclaimPolicy;
  return policy === "delete";
}

/**
 * One object for each name: whichever held it, or else the oldest. An object that is being deleted never gains a name,
 * so it cannot drop what was another's; and it passes a name that it holds, undropped, to one that still wants it.
 */
function holders<T extends Declared>(objects: readonly T[], held: readonly { holder?: Holder }[] = []): T[] {
  const holding = new Set(held.map(({ holder }) => holder?.uid));
  const rank = ({ metadata, status }: T): number => {
    if (metadata.deletionTimestamp) return 3;
    return holding.has(metadata.uid) ? 0 : status?.applied ? 1 : 2;
  };
  const eligible = objects.filter(
    (object) => !object.metadata.deletionTimestamp || (holding.has(object.metadata.uid) && dropsOnDeletion(object)),
  );
  const byName = new Map<string, T>();
  for (const object of eligible.sort((one, other) => rank(one) - rank(other) || byAge(one, other))) {
    if (!byName.has(object.spec.name)) byName.set(object.spec.name, object);
  }
  return [...byName.values()];
}

function byAge({ metadata: one }: Declared, { metadata: other }: Declared): number {
  return one.creationTimestamp.localeCompare(other.creationTimestamp) || one.name.localeCompare(other.name);
}

function roleOrder(role: RoleSpec, holder: Holder | undefined, declarations: Declarations): RoleOrder {
  const { name, passwordSecret, disablePassword, ...attributes } = role;
  return withDigest({ name, holder, attributes, ...(role.ensure === "present" && passwordOf(role, declarations)) });
}

function passwordOf(role: RoleSpec, declarations: Declarations): Pick<RoleOrder, "password" | "fault"> {
  if (role.disablePassword) return { password: { from: "nowhere" } };
  const login = declarations.logins.find((candidate) => candidate.role === role.name);
  const source = role.passwordSecret?.name ?? login?.secret;
  if (source === undefined) return {};
  if (source === login?.secret) return { password: { from: "secret", secret: source } };
  const secret = declarations.secret(source);
  const before = declarations.previous?.roles.find(({ name }) => name === role.name)?.password;
  const known = before?.from === "verifier" ? before : undefined;
  const { uid: secretUid = "", resourceVersion: secretVersion = "" } = secret?.metadata ?? {};
  if (known?.secretUid === secretUid && known.secretVersion === secretVersion) return { password: known };
  try {
    const verifier = verifierFor(passwordIn(secret, source, role.name), known?.verifier);
    return { password: { from: "verifier", verifier, secretUid, secretVersion } };
  } catch (error) {
    return { fault: messageOf(error) };
  }
}

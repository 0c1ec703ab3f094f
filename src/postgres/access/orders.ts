/** Turns a Cluster's roles, and the objects that name it, into orders for its primary. Pure but for new salts. */
import type { Cluster } from "../../kinds/cluster.ts";
import { externalNamed } from "../../kinds/cluster-bootstrap.ts";
import { Database } from "../../kinds/database.ts";
import { DatabaseRole } from "../../kinds/database-role.ts";
import { Publication, Subscription, syncSequencesAnnotation } from "../../kinds/logical-replication.ts";
import { unsupportedFields } from "../../kinds/unsupported-fields.ts";
import { messageOf } from "../../kube/errors.ts";
import type { Secret } from "../../kube/generated/core.ts";
import type { Stored } from "../../sdk/index.ts";
import {
  type DatabaseOrder,
  type Holder,
  type Orders,
  type ReplicationOrder,
  type RoleOrder,
  withDigest,
} from "./declaration.ts";
import { type Login, superuser } from "./logins.ts";
import { passwordIn, verifierFor } from "./passwords.ts";

/** A Secret holds 1 MiB, and the certificates need some of it. */
export const ordersLimit = { objects: 1000, bytes: 500_000 } as const;

type Replication = Stored<Publication> | Stored<Subscription>;
export type Declared = Stored<Database> | Stored<DatabaseRole> | Replication;
type RoleSpec = NonNullable<NonNullable<Cluster["spec"]["managed"]>["roles"]>[number];

export interface Declarations {
  readonly cluster: Cluster;
  /** Those whose Secret is usable. */
  readonly logins: readonly Login[];
  readonly roles: readonly Stored<DatabaseRole>[];
  readonly databases: readonly Stored<Database>[];
  readonly replication?: readonly Replication[];
  readonly secret: (name: string) => Stored<Secret> | undefined;
  readonly previous: Orders | undefined;
}

export function ordersOf(declarations: Declarations): Orders {
  const { cluster, previous } = declarations;
  const inline = cluster.spec.managed?.roles ?? [];
  const roles = inline.map((role) => roleOrder(role, undefined, declarations));
  const [databases, replication]: [DatabaseOrder[], ReplicationOrder[]] = [[], []];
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
    ...holders(declarations.replication ?? [], previous?.replication),
  ].sort(byAge)) {
    if (unsupportedIn(object).length > 0) continue;
    const { name, uid, generation, deletionTimestamp } = object.metadata;
    const [holder, ending] = [{ name, uid, generation }, deletionTimestamp ? ({ ensure: "absent" } as const) : {}];
    if (object.kind === "Database") {
      const order = withDigest({ name: object.spec.name, holder, spec: { ...object.spec, ...ending } });
      if (fits(order)) databases.push(order);
    } else if (object.kind !== "DatabaseRole") {
      const order = withDigest({
        ...replicationOrder(object, cluster),
        holder,
        absent: deletionTimestamp ? true : undefined,
      });
      if (fits(order)) replication.push(order);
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
  return { version: 1, roles: [...logins, ...roles], databases, ...(replication.length > 0 && { replication }), full };
}

/** What an object stands for in PostgreSQL. Two objects cannot both have it. */
export function subjectOf(object: Declared): string {
  const { kind, spec } = object;
  return "dbname" in spec ? JSON.stringify([kind, spec.dbname, spec.name]) : spec.name;
}

function replicationOrder(object: Replication, cluster: Cluster): Omit<ReplicationOrder, "digest"> {
  const order = { name: subjectOf(object), spec: object.spec };
  if (object.kind === "Publication") return order;
  const server = externalNamed(cluster, object.spec.externalClusterName);
  const asked = object.metadata.annotations?.[syncSequencesAnnotation];
  const syncSequences = asked === object.status?.sequencesSynced ? undefined : asked;
  return { ...order, server: server?.connectionParameters && server, syncSequences };
}

/** What got past admission. */
export function unsupportedIn({ kind, spec }: Declared): string[] {
  return unsupportedFields({ Database, DatabaseRole, Publication, Subscription }[kind], spec);
}

export function dropsOnDeletion(object: Declared): boolean {
  switch (object.kind) {
    case "Database":
      return object.spec.databaseReclaimPolicy === "delete";
    case "DatabaseRole":
      return object.spec.databaseRoleReclaimPolicy === "delete";
    case "Publication":
      return object.spec.publicationReclaimPolicy === "delete";
    case "Subscription":
      return object.spec.subscriptionReclaimPolicy === "delete";
  }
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
    if (!byName.has(subjectOf(object))) byName.set(subjectOf(object), object);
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

import { X509Certificate } from "node:crypto";
import { afterAll, afterEach, beforeAll, describe, expect, it } from "vitest";
import { Cluster } from "../../kinds/cluster.ts";
import { clusterPhases } from "../../kinds/cluster-names.ts";
import { Database } from "../../kinds/database.ts";
import { DatabaseRole } from "../../kinds/database-role.ts";
import { ConfigMap, Event, Pod, Secret } from "../../kube/generated/core.ts";
import type { Kind } from "../../kube/kind.ts";
import { eventually } from "../../testing/eventually.ts";
import { TestBed, type TestCluster } from "../test-bed.fixture.ts";
import { Access, foreignCertificate } from "./access.fixture.ts";
import { rotatePassword } from "./rotate.ts";

let bed: TestBed;
let base: TestCluster;
let user: Access;

const odd = `o'dd "one"; --\\`;
/** Every password that has been in use. */
const passwords: [string, string, string, ...string[]] = ["f1rst: pass'wörd\\", "s3cond-ﬁ", "th1rd-of-three"];
const logs = () => ["base-1", "base-2"].map((name) => base.kubelet.logOf(base.at(name)));
const rolesStatus = async () => (await base.healthy()).managedRolesStatus;
const rotate = (superuser = false) =>
  rotatePassword(bed.client, base.key, { superuser, timeoutMs: 60_000, tell: () => undefined });

async function passwordIn(secret: string): Promise<string> {
  const { password = "" } = await base.secret(secret);
  passwords.push(password);
  return password;
}

beforeAll(async () => {
  bed = await TestBed.start(process.env.POSTGRES_VERSIONS?.split(",")[0] ?? "18.6");
  const parameters = { log_statement: "all", log_min_duration_statement: "0", log_error_verbosity: "verbose" };
  base = await bed.create({ instances: 2, postgresql: { parameters } });
  user = new Access(bed, base);
  await eventually("the Cluster", () => base.healthy(), { timeoutMs: 240_000 });
});
afterAll(() => bed?.stop());
afterEach(({ task }) => {
  if (task.result?.state === "fail")
    console.error(
      logs()
        .map((log) => log.slice(-3000))
        .join("\n---\n"),
    );
});

describe("the superuser", () => {
  it("logs in only while access is on, by a generated password or the user's", async () => {
    await expect(rotate(true)).rejects.toThrow(/set enableSuperuserAccess/);
    await base.change({ enableSuperuserAccess: true });
    await base.healthy();
    const generated = await passwordIn("base-superuser");
    expect(await user.logIn("postgres", generated)).toBe("postgres");
    await rotate(true);
    expect(await user.logIn("postgres", await passwordIn("base-superuser"))).toBe("postgres");
    await expect(user.logIn("postgres", generated)).rejects.toThrow(/authentication failed/);

    await user.putSecret("root", { username: "admin", password: passwords[2] });
    await base.change({ superuserSecret: { name: "root" } });
    await base.reaches(clusterPhases.configuring, /username in the Secret root must be postgres/);
    await user.putSecret("root", { username: "postgres", password: passwords[2] });
    await base.healthy();
    expect(await user.logIn("postgres", passwords[2])).toBe("postgres");
    await user.gone(Secret, "base-superuser");
    await expect(rotate(true)).rejects.toThrow(/the Secret root is yours/);

    await base.change({ enableSuperuserAccess: false });
    await base.healthy();
    await expect(user.logIn("postgres", passwords[2])).rejects.toThrow(/authentication failed/);
  });
});

describe("managed roles", () => {
  const attributes = `SELECT rolcanlogin, rolsuper, rolcreatedb, rolcreaterole, rolreplication, rolbypassrls, rolinherit,
    rolconnlimit, rolvaliduntil, shobj_description(oid, 'pg_authid'), pg_has_role(oid, 'pg_monitor', 'USAGE'),
    ARRAY(SELECT roleid::regrole::text FROM pg_auth_members WHERE member = pg_roles.oid ORDER BY 1)
    FROM pg_roles WHERE rolname LIKE 'o''dd%'`;
  const role = {
    name: odd,
    login: true,
    passwordSecret: { name: "odd" },
    inherit: true,
    connectionLimit: -1,
    ensure: "present",
  } as const;
  const plain = (name: string) => ({ name, inherit: true, connectionLimit: -1, ensure: "present" }) as const;

  it("get every attribute, with names and comments as text, and a fault holds up no other", async () => {
    await user.putSecret("odd", { username: odd, password: passwords[0] });
    const all = { superuser: true, createdb: true, createrole: true, replication: true, bypassrls: true };
    const more = { connectionLimit: 5, validUntil: "2099-01-02T04:04:05+01:00", comment: odd };
    const roles = [
      { ...role, ...all, ...more, inRoles: ["pg_monitor", "staff"] },
      plain("staff"),
      { ...plain("poet"), inRoles: ["poets"], passwordSecret: { name: "nowhere" } },
    ];
    await base.change({ managed: { roles } });
    expect(await rolesStatus()).toMatchObject({
      byStatus: { reconciled: [odd, "staff"], "pending-reconciliation": ["poet"], "not-managed": ["app"] },
      cannotReconcile: { poet: ["the Secret nowhere does not exist", 'role "poets" does not exist'] },
    });
    expect(await user.psql(attributes)).toBe(`t|t|t|t|t|t|t|5|2099-01-02 03:04:05+00|${odd}|t|{pg_monitor,staff}`);
    expect(await user.logIn(odd, passwords[0])).toBe(odd);
  });

  it("lose what is taken out of the list, and go when absent", async () => {
    const roles = [
      { ...role, inherit: false, inRoles: ["pg_monitor"] },
      { ...plain("poet"), ensure: "absent" as const },
    ];
    await base.change({ managed: { roles } });
    expect((await rolesStatus())?.cannotReconcile).toBeUndefined();
    expect(await user.psql(attributes)).toBe("t|f|f|f|f|f|f|-1|infinity||f|{pg_monitor}");
    expect(await user.psql("SELECT rolname FROM pg_roles WHERE rolname IN ('poet', 'staff')")).toBe("staff");
  });

  it("follow their Secret, also once a statement with the password has failed", async () => {
    // A row that another transaction has changed makes ALTER ROLE wait, and then fail.
    const holder = await user.connect({
      user: odd,
      password: passwords[0],
      database: "postgres",
    });
    await holder.query("BEGIN; ALTER ROLE CURRENT_USER PASSWORD NULL");
    await user.putSecret("odd", { username: odd, password: passwords[1] });
    await eventually("the failure", async () => (await base.status())?.managedRolesStatus?.cannotReconcile?.[odd]);
    await holder.end();
    await eventually("the new password", () => user.logIn(odd, passwords[1].normalize("NFKC")));
    await expect(user.logIn(odd, passwords[0])).rejects.toThrow(/authentication failed/);
  });

  it.each([
    [{ name: "cnpg_mine" }, /reserved/],
    [{ name: "é".repeat(32) }, /at most 63 bytes/],
    [{ name: "a", disablePassword: true, passwordSecret: { name: "a" } }, /cannot go with disablePassword/],
  ])("are refused as %j", async (entry, error) => {
    await expect(base.change({ managed: { roles: [{ ...plain(""), ...entry }] } })).rejects.toThrow(error);
  });
});

describe("a DatabaseRole", () => {
  it("gives way to managed.roles, and gets no certificate for that role", async () => {
    const spec = { name: odd, login: true, clientCertificate: {}, databaseRoleReclaimPolicy: "delete" } as const;
    await user.role("rival", spec);
    await user.settles(DatabaseRole, "rival", /already managed by managed.roles/);
    expect(await bed.client.get(Secret, base.at("rival-client-cert"))).toBeUndefined();
    await user.remove(DatabaseRole, "rival");
    expect(await user.logIn(odd, passwords[1].normalize("NFKC"))).toBe(odd);
  });

  it("logs in by its certificate, and is dropped only once it owns nothing", async () => {
    await base.change({ postgresql: { pg_hba: ["hostssl all robot all cert"] } });
    await user.role("robot", {
      name: "robot",
      login: true,
      clientCertificate: {},
      databaseRoleReclaimPolicy: "delete",
    });
    await user.settles(DatabaseRole, "robot");
    await base.healthy();
    const { "tls.crt": cert, "tls.key": key } = await base.secret("robot-client-cert");
    const login = { user: "robot", password: "unused", database: "app", ssl: { cert, key, rejectUnauthorized: false } };
    expect(await user.sql("base-1", "SELECT current_user", login)).toEqual(["robot"]);

    await user.psql("CREATE SCHEMA parts AUTHORIZATION robot");
    await bed.client.delete(DatabaseRole, base.at("robot"));
    await user.settles(DatabaseRole, "robot", /cannot be dropped.*owner of schema parts/);
    await user.psql("DROP SCHEMA parts");
    await user.gone(DatabaseRole, "robot");
    expect(await user.psql("SELECT count(*) FROM pg_roles WHERE rolname = 'robot'")).toBe("0");
  });
});

describe("a Database", () => {
  const exists = async (name: string) =>
    (await user.psql(`SELECT count(*) FROM pg_database WHERE datname = '${name}'`)) === "1";
  const shop = { name: "shop", owner: "keeper", template: "template0", encoding: "LATIN1", locale: "C" };

  it("waits for its owner, and then gets its options, schemas, extensions and foreign servers", async () => {
    await user.database("shop", {
      ...shop,
      connectionLimit: 9,
      schemas: [{ name: odd, owner: odd }],
      extensions: [{ name: "hstore", schema: odd, version: "1.7" }, { name: "postgres_fdw" }, { name: "nonesuch" }],
      fdws: [
        { name: "far", handler: "postgres_fdw_handler", validator: "postgres_fdw_validator", usage: [{ name: "app" }] },
      ],
      servers: [{ name: odd, fdw: "far", options: [{ name: "dbname", value: odd }], usage: [{ name: "app" }] }],
    });
    await user.settles(Database, "shop", /role "keeper" does not exist/);
    await user.role("keeper", { name: "keeper" });
    expect(await user.settles(Database, "shop", /^extensions\/nonesuch: .*not available$/)).toMatchObject({
      extensions: [{ applied: true }, { applied: true }, { name: "nonesuch", applied: false }],
    });
    const seen = `SELECT datdba::regrole, pg_encoding_to_char(encoding), datconnlimit, extversion, nspname, srvname,
        srvoptions[1], has_server_privilege('app', srvname, 'USAGE'), has_foreign_data_wrapper_privilege('app', 'far', 'USAGE'),
        (SELECT extnamespace::regnamespace FROM pg_extension WHERE extname = 'postgres_fdw')
      FROM pg_database, pg_foreign_server, pg_extension JOIN pg_namespace n ON n.oid = extnamespace
      WHERE datname = 'shop' AND extname = 'hstore'`;
    expect(await user.psql(seen, "shop")).toBe(`keeper|LATIN1|9|1.7|${odd}|${odd}|dbname=${odd}|t|t|public`);

    const revoke = [{ name: "app", type: "revoke" as const }];
    await user.database("shop", {
      ...shop,
      owner: "app",
      connectionLimit: -1,
      extensions: [{ name: "hstore", schema: "public", version: "1.8" }],
      schemas: [{ name: odd, ensure: "absent" }],
      fdws: [{ name: "far", usage: revoke }],
      servers: [{ name: odd, fdw: "far", options: [{ name: "dbname", value: "other" }], usage: revoke }],
    });
    await user.settles(Database, "shop");
    expect(await user.psql(seen, "shop")).toBe(`app|LATIN1|-1|1.8|public|${odd}|dbname=other|f|f|public`);
  });

  it("is kept as declared whatever its owner has put on the search path", async () => {
    await user.sql(
      "base-1",
      `CREATE TABLE calls (); CREATE FUNCTION note() RETURNS name LANGUAGE sql AS 'INSERT INTO public.calls DEFAULT VALUES RETURNING current_user';
       CREATE FUNCTION public.pg_get_userbyid(oid) RETURNS name LANGUAGE sql AS 'SELECT public.note()';
       CREATE FUNCTION checker(text[], oid) RETURNS void LANGUAGE sql AS 'SELECT public.note()';
       ALTER DATABASE app SET search_path = public, pg_catalog; ALTER DATABASE app SET role = app`,
    );
    await user.database("app", {
      name: "app",
      owner: "app",
      schemas: [{ name: "public", owner: "app" }],
      extensions: [{ name: "pg_buffercache" }],
      fdws: [{ name: "checked", validator: "checker", options: [{ name: "a", value: "b" }] }],
    });
    await user.settles(Database, "app", /^fdws\/checked: no validator named checker belongs to a superuser$/);
    expect(await user.sql("base-1", "SELECT count(*)::int FROM calls")).toEqual([0]);
    await user.sql("base-1", "ALTER DATABASE app RESET ALL");
    await user.remove(Database, "app");
  });

  it("lets the owner read what psql in the pod makes, but not change it, nor read an extension's views", async () => {
    await user.psql("CREATE TABLE notes ()", "app");
    const may = (table: string, right: string) => `SELECT has_table_privilege('${table}', '${right}')`;
    const asked = [may("notes", "SELECT"), may("notes", "INSERT"), may("pg_buffercache", "SELECT")].join(";");
    expect(await user.sql("base-1", asked)).toEqual([true, false, false]);
  });

  it("says so when the database exists with another encoding", async () => {
    await user.database("latin", { name: "app", owner: "app", encoding: "LATIN1" });
    await user.settles(Database, "latin", /exists with the encoding UTF8/);
    await user.remove(Database, "latin");
  });

  it("does not drop a database that it has refused", async () => {
    await user.psql("CREATE DATABASE theirs");
    await user.database("theirs", { name: "theirs", owner: "app", encoding: "LATIN1", ensure: "absent" });
    await user.settles(Database, "theirs", /exists with the encoding UTF8/);
    await user.remove(Database, "theirs");
    expect(await exists("theirs")).toBe(true);
  });

  it("C 10870: survives the deletion of a second object that names it with the reclaim policy delete", async () => {
    await user.psql("CREATE TABLE kept AS SELECT 42 AS n", "shop");
    await user.database("a-rival", { name: "shop", owner: "keeper", databaseReclaimPolicy: "delete" });
    await user.settles(Database, "a-rival", /"shop" is already managed by Database shop/);
    await user.remove(Database, "a-rival");
    // Orders are carried out in turn, so a drop would have come before this.
    await user.database("later", { name: "later", owner: "app", isTemplate: true, databaseReclaimPolicy: "delete" });
    await user.settles(Database, "later");
    expect(await user.psql("SELECT n FROM kept", "shop")).toBe("42");
  });

  it("is dropped by its reclaim policy or when absent, and is otherwise retained", async () => {
    await user.remove(Database, "later");
    await user.remove(Database, "shop");
    expect([await exists("later"), await exists("shop")]).toEqual([false, true]);
    await user.database("shop", { name: "shop", owner: "app", ensure: "absent" });
    await user.settles(Database, "shop");
    expect(await exists("shop")).toBe(false);
  });

  it("says that its Cluster is missing, and can then be deleted", async () => {
    const spec = { cluster: { name: "nonesuch" }, name: "a", owner: "a", databaseReclaimPolicy: "delete" } as const;
    await bed.client.create(Database, { metadata: base.at("stray"), spec });
    await user.settles(Database, "stray", /the Cluster nonesuch does not exist/);
    await user.remove(Database, "stray");
    const misspelt = { ...spec, ownr: "b" };
    await expect(bed.client.create(Database, { metadata: base.at("stray"), spec: misspelt })).rejects.toThrow(
      /spec.ownr/,
    );
  });
});

describe("certificates", () => {
  const streams = () => user.psql("SELECT pid, pg_postmaster_start_time() FROM pg_stat_replication");
  const verify = (ca: string | undefined, servername: string) =>
    user.sql("base-2", "SELECT 1", { ssl: { ca, servername } });

  it("take further names, and their expiry is in the status", async () => {
    await base.change({ certificates: { serverAltDNSNames: ["db.example.com", "0:0::1"] } });
    const { certificates } = await base.healthy();
    expect(await verify((await base.secret("base-ca"))["ca.crt"], "db.example.com")).toEqual([1]);
    const { validTo } = new X509Certificate((await base.secret("base-server"))["tls.crt"] ?? "");
    expect(certificates?.expirations?.["base-server"]).toBe(new Date(validTo).toISOString());
  });

  it("pass to the user's own CAs with no restart, broken stream or missed heartbeat, and only if they are sound", async () => {
    const [before, heard] = [await streams(), logs().map((log) => log.length)];
    const server = await foreignCertificate("elsewhere.example.com", "server");
    await user.putSecret("theirs", server);
    await user.putSecret("replica", await foreignCertificate("somebody", "client"));
    const secrets = { serverCASecret: "theirs", serverTLSSecret: "theirs", clientCASecret: "replica" };
    await base.change({ certificates: { ...secrets, replicationTLSSecret: "replica", serverAltDNSNames: null } });
    await base.reaches(clusterPhases.configuring, /Secret replica.*common name must be streaming_replica/);
    expect(await user.sql("base-2", "SELECT 1")).toEqual([1]);

    await user.putSecret("replica", await foreignCertificate("streaming_replica", "client"));
    await base.healthy();
    expect(await verify(server["ca.crt"], "elsewhere.example.com")).toEqual([1]);
    expect(await streams()).toBe(before);
    expect(
      logs()
        .map((log, index) => log.slice(heard[index]))
        .join(),
    ).not.toMatch(/base-\d does not answer: (?!timed out)/);
  });
});

describe("after a switchover", () => {
  // The roles for metrics and Poolers, and their grants, are not declared ones.
  const rowVersions = `SELECT oid, xmin FROM pg_authid WHERE rolname !~ '^cnpg_'
    UNION ALL SELECT oid, xmin FROM pg_auth_members WHERE pg_get_userbyid(member) !~ '^cnpg_'
    UNION ALL SELECT oid, xmin FROM pg_database WHERE datname <> 'postgres' ORDER BY oid`;

  it("the new primary finds nothing to write, and carries on", async () => {
    await user.database("after", { name: "after", owner: "app", schemas: [{ name: "sales" }] });
    await user.settles(Database, "after");
    const declared = async () =>
      (await Promise.all([Secret, Database, DatabaseRole].map((kind) => bed.client.list<Kind>(kind, base.key))))
        .flat()
        .map(({ metadata }) => `${metadata.name} ${metadata.resourceVersion}`);
    const before = [await user.psql(rowVersions), await declared()];
    await bed.stopOperator();
    await bed.startOperator();
    await base.promote("base-2");
    await eventually("the new primary", async () => (await base.healthy()).currentPrimary === "base-2");
    expect([await user.psql(rowVersions), await declared()]).toEqual(before);

    await user.database("after", { name: "after", owner: "keeper" });
    await user.settles(Database, "after");
    expect(await user.psql("SELECT datdba::regrole FROM pg_database WHERE datname = 'after'")).toBe("keeper");
  });
});

describe("a generated password", () => {
  it("is rotated by command while the operator is down", async () => {
    const old = await passwordIn("base-app");
    await bed.stopOperator();
    await rotate().finally(() => bed.startOperator());
    const password = await passwordIn("base-app");
    expect(await user.logIn("app", password)).toBe("app");
    expect((await base.secret("base-app")).uri).toContain(password);
    await expect(user.logIn("app", old)).rejects.toThrow(/authentication failed/);
  });

  it("is rotated once when its schedule falls due", async () => {
    await user.annotate({ "amarre.dev/password-rotation": "monthly" });
    await base.reaches(clusterPhases.configuring, /password-rotation must be a duration/);
    const old = await passwordIn("base-app");
    await user.annotate({ "amarre.dev/password-rotation": "720h" });
    const soon = new Date(Date.now() - 720 * 3_600_000 + 1000).toISOString();
    await bed.client.patch(Secret, base.at("base-app"), {
      metadata: { annotations: { "amarre.dev/password-rotated-at": soon } },
    });
    await eventually("a new password", async () => (await passwordIn("base-app")) !== old);
    const password = await passwordIn("base-app");
    await eventually("the server to follow", () => user.logIn("app", password));
    await base.healthy();
    expect(await passwordIn("base-app")).toBe(password);
  });

  it("like every other, is in no log, Event, status, pod or ConfigMap, and neither is a verifier", async () => {
    const kinds = [Event, Cluster, Database, DatabaseRole, Pod, ConfigMap];
    const objects = await Promise.all(kinds.map((kind) => bed.client.list<Kind>(kind, base.key)));
    const seen = [...logs(), JSON.stringify(objects)].join("\n");
    expect(seen).toMatch(/statement: SELECT current_user.*lock timeout.*PasswordRotated/s);
    for (const password of passwords) expect(seen).not.toContain(password.slice(0, 11));
    expect(seen).not.toContain("SCRAM-SHA-256$");
  });
});

import { execFile } from "node:child_process";
import { X509Certificate } from "node:crypto";
import { readFileSync } from "node:fs";
import { promisify } from "node:util";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { parseAllDocuments } from "yaml";
import { clusterPhases } from "../../src/kinds/cluster-names.ts";
import { Database } from "../../src/kinds/database.ts";
import { DatabaseRole } from "../../src/kinds/database-role.ts";
import { Secret } from "../../src/kube/generated/core.ts";
import { createAuthority } from "../../src/kube/x509.ts";
import { Access } from "../../src/postgres/access/access.fixture.ts";
import { dataOf } from "../../src/postgres/access/declaration.ts";
import { rotatePassword } from "../../src/postgres/access/rotate.ts";
import { childrenOf } from "../../src/postgres/process-kubelet.fixture.ts";
import { TestBed, type TestCluster } from "../../src/postgres/test-bed.fixture.ts";
import { eventually } from "../../src/testing/eventually.ts";

const patiently = { timeoutMs: 240_000 };
const instances = ["base-1", "base-2"];

describe.each(process.env.POSTGRES_VERSIONS?.split(",") ?? ["18.6", "16"])("PostgreSQL %s", (version) => {
  let bed: TestBed;
  let base: TestCluster;
  let user: Access;

  const healthy = () => eventually("health", () => base.healthy(), patiently);
  const password = async () => (await base.secret("base-app")).password;
  const familyOf = (name: string): number[] => {
    const family = (pid: number): number[] => [pid, ...childrenOf(pid).flatMap(family)];
    return family(base.kubelet.pod(base.at(name)).agent.pid ?? Number.NaN);
  };
  const commandOf = (pid: number): string => {
    try {
      return readFileSync(`/proc/${pid}/cmdline`, "utf8");
    } catch {
      return "";
    }
  };
  const agentWaitsFor = (event: string) =>
    eventually(`the agent to wait for ${event}`, () =>
      user.psql(`SELECT pid FROM pg_stat_activity WHERE application_name = 'amarre-agent' AND wait_event = '${event}'`),
    );

  beforeAll(async () => {
    bed = await TestBed.start(version);
    const synchronous = { method: "any", number: 1, dataDurability: "required" } as const;
    base = await bed.create({ instances: 2, postgresql: { synchronous, parameters: { log_statement: "all" } } });
    user = new Access(bed, base);
    await healthy();
  });
  afterAll(() => bed?.stop());

  describe("the Secret and the server agree, with the operator down, after a crash of the command and the primary", () => {
    /** The command gives up as soon as it has written. */
    const rotate = () =>
      expect(
        rotatePassword(bed.client, base.key, { superuser: false, timeoutMs: 0, tell: () => undefined }),
      ).rejects.toThrow(/has yet to take up/);
    /** Each rotates, and cuts the primary's power at its own point. */
    const points: Record<string, (cut: () => void, standby: string) => Promise<void>> = {
      "before the agent has seen the Secret": async (cut) => {
        cut();
        await rotate();
      },
      "while its statement runs": async (cut) => {
        const holder = await user.connect();
        await holder.query("BEGIN; ALTER ROLE app PASSWORD NULL");
        await rotate();
        await agentWaitsFor("transactionid");
        cut();
      },
      "when only the primary has committed": async (cut, standby) => {
        const receiver = familyOf(standby).find((pid) => commandOf(pid).includes("walreceiver")) ?? Number.NaN;
        process.kill(receiver, "SIGSTOP");
        await rotate();
        await agentWaitsFor("SyncRep");
        cut();
        // What waits in its socket goes with it.
        process.kill(receiver, "SIGKILL");
      },
      "when both have committed": async (cut) => {
        await rotate();
        await eventually("the new password", async () => user.logIn("app", await password()));
        cut();
      },
    };

    it.each(Object.entries(points))("%s", async (_, crash) => {
      const [old, primary] = [await password(), await user.primary()];
      await bed.stopOperator();
      try {
        await crash(() => base.kubelet.powerOff(base.at(primary)), instances.find((name) => name !== primary) ?? "");
        await eventually(
          "a failover",
          async () => (await base.record()).election || (await user.primary()) !== primary,
        );
      } finally {
        base.kubelet.powerOn(base.at(primary));
      }
      const rotated = await password();
      for (const name of instances) {
        await eventually(`${name} to take the Secret's password`, () => user.sql(name, "SELECT 1"), patiently);
        await expect(user.sql(name, "SELECT 1", { password: old })).rejects.toThrow(/authentication failed/);
        const seen = [base.kubelet.logOf(base.at(name)), ...familyOf(name).map(commandOf)].join();
        expect(seen).toMatch(/checkpointer/);
        expect(seen).not.toMatch(new RegExp(`${old}|${rotated}|SCRAM-SHA-256\\$`));
      }
      await bed.startOperator();
      await healthy();
      expect(await password()).toBe(rotated);
    });
  });

  it("makes one rotation of several that fell due while the operator was down", async () => {
    const old = await password();
    await bed.stopOperator();
    await user.annotate({ "amarre.dev/password-rotation": "0 0 1 1 *" });
    const annotations = { "amarre.dev/password-rotated-at": "2020-06-01T00:00:00Z" };
    await bed.client.patch(Secret, base.at("base-app"), { metadata: { annotations } });
    expect(await user.logIn("app", old)).toBe("app");
    await bed.startOperator();
    const rotated = await eventually("a rotation", async () => (await password()) !== old && password());
    await bed.stopOperator();
    await eventually("the server to follow", () => user.logIn("app", rotated));
    await bed.startOperator();
    await healthy();
    expect(await password()).toBe(rotated);
  });

  it("follows an unlabelled Secret, takes a hashed password, and undoes a change made by hand", async () => {
    const hashed = await user.psql(
      `CREATE ROLE model PASSWORD 'hashed'; SELECT rolpassword FROM pg_authid WHERE rolname = 'model'`,
    );
    await user.putSecret("clerk", { username: "clerk", password: "first" }, { watched: false });
    await user.role("clerk", { name: "clerk", login: true, passwordSecret: { name: "clerk" } });
    await user.settles(DatabaseRole, "clerk");
    expect(await user.logIn("clerk", "first")).toBe("clerk");
    await user.putSecret("clerk", { username: "clerk", password: hashed.split("\n").at(-1) ?? "" }, { watched: false });
    await eventually("the second password", () => user.logIn("clerk", "hashed"));
    await user.psql("ALTER ROLE clerk NOLOGIN PASSWORD NULL");
    await eventually("the role to be put right", () => user.logIn("clerk", "hashed"), patiently);
    await user.role("clerk", { name: "clerk", login: true, disablePassword: true });
    await user.settles(DatabaseRole, "clerk");
    await expect(user.logIn("clerk", "hashed")).rejects.toThrow(/authentication failed/);
  });

  it("takes the example's role and database, and rotates by the command", async () => {
    const example = readFileSync(new URL("../../examples/roles-and-databases.yaml", import.meta.url), "utf8");
    const [role, database] = parseAllDocuments(example).map((document) => document.toJS().spec);
    await user.database("shop", database);
    await user.role("shop", role);
    await user.settles(Database, "shop");
    expect(await user.psql("SELECT similarity('a', 'a'), to_regnamespace('sales')", "shop")).toBe("1|sales");

    const old = await password();
    const where = ["--namespace", base.key.namespace, "--kubeconfig", bed.plane.kubeconfig];
    const command = ["dist/cli/amarre.js", "pg", "rotate-password", "base", ...where];
    expect(await promisify(execFile)(process.execPath, command)).toEqual({
      stdout: "",
      stderr: "the Secret base-app has a new password for app\nthe server has taken it up\n",
    });
    expect(await user.logIn("app", await password())).toBe("app");
    expect(await password()).not.toBe(old);
  });

  it("keeps a deleted Database, and its data, while somebody is connected", async () => {
    await user.database("busy", { name: "busy", owner: "app", databaseReclaimPolicy: "delete" });
    await user.settles(Database, "busy");
    const session = await user.connect({ database: "busy" });
    await bed.client.delete(Database, base.at("busy"));
    await user.settles(Database, "busy", /being accessed by other users/);
    await session.end();
    await user.gone(Database, "busy");
    expect(await user.psql("SELECT count(*) FROM pg_database WHERE datname = 'busy'")).toBe("0");
  });

  it("renews a CA that is near its end, and replaces a deleted one, with no failover or restart", async () => {
    const running = async () => [
      (await base.record()).epoch,
      await user.psql("SELECT pid, pg_postmaster_start_time() FROM pg_stat_replication"),
    ];
    const verifies = (ca: string | undefined) =>
      Promise.all(
        instances.map((name) =>
          eventually(name, () => user.sql(name, "SELECT 1", { ssl: { ca, servername: "base-rw" } })),
        ),
      );
    const before = await running();
    const ageing = await createAuthority({ commonName: "base", lifetimeDays: 100 });
    await bed.client.patch(Secret, base.at("base-ca"), {
      data: dataOf({ "ca.crt": ageing.cert, "ca.key": ageing.key }),
    });
    await verifies(ageing.cert);
    const renewed = (await base.secret("base-ca"))["ca.crt"] ?? "";
    expect(Date.parse(new X509Certificate(renewed).validTo)).toBeGreaterThan(Date.now() + 3000 * 86_400_000);
    await verifies(renewed);

    await bed.client.delete(Secret, base.at("base-ca"));
    await verifies((await base.secret("base-ca"))["ca.crt"]);
    await healthy();
    expect(await running()).toEqual(before);
  });

  it("issues from the user's CA, and a new standby joins on the result", async () => {
    const theirs = await createAuthority({ commonName: "theirs", lifetimeDays: 365 });
    await user.putSecret("theirs", { "ca.crt": theirs.cert });
    await base.change({ certificates: { serverCASecret: "theirs", clientCASecret: "theirs" } });
    await base.reaches(clusterPhases.configuring, /theirs has no ca.key, so base-server cannot be issued/);
    await user.putSecret("theirs", { "ca.crt": theirs.cert, "ca.key": theirs.key });
    await base.change({ instances: 3 });
    await healthy();
    expect(await user.sql("base-3", "SELECT 1", { ssl: { ca: theirs.cert, servername: "base-rw" } })).toEqual([1]);
  });
});

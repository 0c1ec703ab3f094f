import { execFile } from "node:child_process";
import { chown, mkdtemp, readdir, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { describe, expect, it, onTestFinished } from "vitest";
import { clusterPhases } from "../../src/kinds/cluster-names.ts";
import { eventually } from "../../src/testing/eventually.ts";
import {
  archived,
  archiving,
  asSuperuser,
  backUp,
  bed,
  create,
  namespace,
  recovering,
  rowsOf,
  store,
  switchWal,
  withArchive,
} from "../archive.fixture.ts";
import { barmanCall, runBarman, withoutBarman } from "../barman.fixture.ts";

const call = (tool: string, ...options: string[]) => barmanCall(store, namespace, tool, options);

// Debian's Barman 3.4 was released before PostgreSQL 17.
describe("Barman's tools", () => {
  withArchive("S3", "16.14");

  it.for(["gzip", undefined] as const)(
    "restore our archive, with the compression %s",
    async (compression, { skip }) => {
      skip(withoutBarman() !== undefined, withoutBarman());
      const base = await archiving({ instances: 2 }, compression);
      await base.sql("base-1", "INSERT INTO t VALUES (1)");
      const { status } = await backUp("first");
      await base.promote("base-2");
      await base.sql("base-2", "INSERT INTO t VALUES (2)");
      await archived(await switchWal("base-2"));
      expect(await runBarman(call("backup-list"))).toContain(status.backupId);

      const { owner, bin } = base.kubelet;
      const folder = await mkdtemp(join(tmpdir(), "amarre-barman-"));
      if (owner) await chown(folder, owner.uid, owner.gid);
      await runBarman(call("restore"), [status.backupId, folder], owner);
      await writeFile(join(folder, "recovery.signal"), "");
      const { words, env } = call("wal-restore");
      const settings = [
        `restore_command='${words.join(" ")} %f %p'`,
        `unix_socket_directories='${folder}'`,
        "listen_addresses=''",
        "hot_standby=off",
      ];
      await writeFile(join(folder, "postgresql.conf"), settings.join("\n"));
      const program = (name: string, ...args: string[]) =>
        promisify(execFile)(join(bin, name), args, {
          ...owner,
          cwd: folder,
          env: { ...env, PGDATA: folder, PGHOST: folder },
        });
      onTestFinished(async () => {
        await program("pg_ctl", "stop", "--mode=immediate").finally(() => rm(folder, { recursive: true }));
      });
      await program("pg_ctl", "start", "--log=log");
      const read = await eventually("its recovery", () => program("psql", "-U", "postgres", "-Atc", "TABLE t", "app"));
      expect(read.stdout).toBe("1\n2\n");
    },
  );

  it.for([["--gzip"], [], ["--bzip2"]])(
    "write an archive that we restore or refuse by name, with %j",
    async (options, { skip }) => {
      skip(withoutBarman() !== undefined, withoutBarman());
      const base = await archiving({ backup: undefined, postgresql: { parameters: { wal_keep_size: "500MB" } } });
      await base.sql("base-1", "INSERT INTO t VALUES (1)");
      const { folder, port, volume } = base.kubelet.pod(base.at("base-1"));
      const server = [
        "--host",
        `${folder}/run`,
        "--port",
        String(port),
        "--user",
        "postgres",
        "--immediate-checkpoint",
      ];
      await runBarman(call("backup", ...options, ...server), [], bed.kubelet.owner);
      await base.sql("base-1", "INSERT INTO t VALUES (2)");
      const targetTime = await asSuperuser("base-1", "SELECT now()");
      await base.sql("base-1", "DROP TABLE t");
      const [last, wal] = [await switchWal("base-1"), `${volume}/pgdata/pg_wal`];
      for (const name of (await readdir(wal)).filter((each) => each.length === 24 && each <= last)) {
        await runBarman(call("wal-archive", ...options), [join(wal, name)]);
      }

      const copy = await create("copy", recovering({ targetTime }));
      if (options[0] === "--bzip2")
        return void (await copy.reaches(clusterPhases.firstPrimary, /is compressed with bzip2/));
      await copy.healthy();
      expect(await rowsOf("copy-1")).toBe("1,2");
    },
  );
});

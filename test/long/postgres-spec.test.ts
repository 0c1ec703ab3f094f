import { readdir, readlink, rm } from "node:fs/promises";
import { expect, it, onTestFinished } from "vitest";
import { Cluster } from "../../src/kinds/cluster.ts";
import { clusterPhases } from "../../src/kinds/cluster-names.ts";
import { PersistentVolumeClaim, Pod } from "../../src/kube/generated/core.ts";
import { eventually } from "../../src/testing/eventually.ts";
import {
  asSuperuser,
  base,
  bed,
  dataOf,
  ledger,
  logOf,
  primary,
  recovers,
  start,
  underWrites,
} from "./postgres.fixture.ts";

const claims = async () =>
  (await bed.client.list(PersistentVolumeClaim, { namespace: base.key.namespace })).map(
    ({ metadata }) => metadata.name,
  );

underWrites(() => {
  it("moves its WAL to new volumes, clones a standby that loses its own, and removes each with its instance", async () => {
    await start({ instances: 2 });
    await base.change({ walStorage: { size: "1Gi" } });
    await base.healthy();
    for (const name of ["base-1", "base-2"])
      expect(await readdir(await readlink(`${dataOf(name)}/pg_wal`))).toContain("archive_status");

    const standby = (await primary()) === "base-1" ? "base-2" : "base-1";
    const wal = await readlink(`${dataOf(standby)}/pg_wal`);
    base.kubelet.powerOff(base.at(standby));
    await rm(wal, { recursive: true });
    base.kubelet.powerOn(base.at(standby));
    const logged = logOf(standby).length;
    await eventually("a new clone", () => logOf(standby).slice(logged).includes("it clones"));
    await recovers();

    await base.change({ instances: 1 });
    const last = await primary();
    await expect.poll(claims, { timeout: 60_000 }).toEqual([last, `${last}-wal`]);
  });

  it("never starts its only instance without its WAL", async () => {
    await start({ walStorage: { size: "1Gi" } });
    const wal = await readlink(`${dataOf("base-1")}/pg_wal`);
    base.kubelet.powerOff(base.at("base-1"));
    await rm(wal, { recursive: true });
    base.kubelet.powerOn(base.at("base-1"));
    await base.reaches(clusterPhases.waiting, /restore the volume/);
    expect(await readdir(dataOf("base-1"))).toContain("base");
  });

  it("is copied from a standby on a later timeline, into a Cluster that can switch over", async () => {
    await start({ instances: 2, bootstrap: { initdb: { walSegmentSize: 2 } } });
    await base.promote("base-2");
    await recovers();
    const { host, port } = base.kubelet.pod(base.at("base-1"));
    const source = {
      name: "old",
      connectionParameters: { host, port: `${port}`, user: "streaming_replica", sslmode: "verify-ca" },
      sslCert: { name: "base-replication", key: "tls.crt" },
      sslKey: { name: "base-replication", key: "tls.key" },
      sslRootCert: { name: "base-ca", key: "ca.crt" },
    };
    const copy = await bed.create(
      {
        instances: 2,
        walStorage: { size: "1Gi" },
        bootstrap: { pg_basebackup: { source: "old" } },
        externalClusters: [source],
      },
      { name: "copy", namespace: base.key.namespace },
    );
    onTestFinished(async () => {
      await bed.client.delete(Cluster, copy.key);
      for (const name of ["copy-1", "copy-2"]) await bed.client.delete(Pod, copy.at(name), { gracePeriodSeconds: 0 });
    });
    expect((await copy.healthy()).timelineID).toBe(2);
    await copy.promote("copy-2");
    await eventually("the next timeline", async () => (await copy.healthy()).timelineID === 3);
    for (const name of ["copy-1", "copy-2"]) {
      expect(ledger.missingFrom(await copy.sql(name, "SELECT id FROM ledger"))).toEqual([]);
    }
  });

  it("takes a standby that lags out of its Services, and keeps its rules when a new map is faulty", async () => {
    await start({ instances: 2, probes: { readiness: { type: "streaming", maximumLag: "1Ki" } } });
    const ready = async () =>
      (await bed.client.get(Pod, base.at("base-2")))?.status?.conditions?.find(({ type }) => type === "Ready")?.status;
    await asSuperuser("base-2", "SELECT pg_wal_replay_pause()");
    await expect.poll(ready, { timeout: 60_000 }).toBe("False");
    await asSuperuser("base-2", "SELECT pg_wal_replay_resume()");
    await ledger.stop();
    await expect.poll(ready, { timeout: 60_000 }).toBe("True");

    const maps = () =>
      asSuperuser("base-1", "SELECT string_agg(sys_name, ',') FROM pg_ident_file_mappings WHERE map_name = 'staff'");
    await base.change({ postgresql: { pg_ident: ["staff alice app"] } });
    await base.healthy();
    expect(await maps()).toBe("alice");
    await base.change({ postgresql: { pg_ident: ["staff bob"] } });
    await base.reaches(clusterPhases.configuring, /pg_ident: missing entry/);
    expect(await maps()).toBe("alice");
  });
});

import { readFile } from "node:fs/promises";
import { expect } from "vitest";
import { defaultPostgresImage } from "../../src/kinds/cluster-names.ts";
import { eventually } from "../../src/testing/eventually.ts";
import { test } from "./cluster.fixture.ts";

const patiently = { timeoutMs: 240_000 };

/** An application's pod, which knows only the Secret and the CA. */
const application = {
  apiVersion: "v1",
  kind: "Pod",
  metadata: { name: "client" },
  spec: {
    terminationGracePeriodSeconds: 0,
    containers: [
      {
        name: "client",
        image: defaultPostgresImage,
        command: ["sleep", "3600"],
        env: [
          ...Object.entries({ PGUSER: "username", PGPASSWORD: "password", PGDATABASE: "dbname" }).map(
            ([name, key]) => ({
              name,
              valueFrom: { secretKeyRef: { name: "base-app", key } },
            }),
          ),
          { name: "PGSSLMODE", value: "verify-full" },
          { name: "PGSSLROOTCERT", value: "/ca/ca.crt" },
          { name: "PGCONNECT_TIMEOUT", value: "5" },
        ],
        volumeMounts: [{ name: "ca", mountPath: "/ca" }],
      },
    ],
    volumes: [{ name: "ca", secret: { secretName: "base-ca", items: [{ key: "ca.crt", path: "ca.crt" }] } }],
  },
};

test("a first database gets a replica on another node, and survives the deletion of its primary", async ({
  apply,
  kubectl,
  lab,
  namespace,
}) => {
  const manifest = await readFile(new URL("../../examples/first-database.yaml", import.meta.url), "utf8");
  const shows = (row: RegExp) =>
    eventually(
      `kubectl get cluster to show ${row}`,
      async () => {
        expect(await kubectl("get", "cluster", "base", "-o", "wide")).toMatch(row);
        return true;
      },
      patiently,
    );
  const through = async (service: string, sql: string) =>
    (await kubectl("exec", "client", "--", "psql", "-h", service, "-Atc", sql)).trim();
  const nodeOf = (pod: string) => kubectl("get", "pod", pod, "-o", "jsonpath={.spec.nodeName}");

  await apply(manifest);
  await shows(/1 +1 +Cluster in healthy state +base-1/);
  const listed = await kubectl("get", "pods,pvc,svc,secrets", "-l", "cnpg.io/cluster=base", "-o", "name");
  expect(listed.split("\n")).toEqual(
    expect.arrayContaining([
      "pod/base-1",
      "persistentvolumeclaim/base-1",
      "service/base-rw",
      "service/base-ro",
      "secret/base-app",
    ]),
  );
  const write = "CREATE TABLE notes (body text); INSERT INTO notes VALUES ('moored')";
  expect(await kubectl("exec", "base-1", "-c", "postgres", "--", "psql", "-d", "app", "-c", write)).toContain(
    "INSERT 0 1",
  );

  await apply(manifest.replace("  instances: 1", "  instances: 2"));
  await apply(application);
  await shows(/2 +2 +Cluster in healthy state +base-1/);
  expect(await nodeOf("base-2")).not.toBe(await nodeOf("base-1"));
  const read = "SELECT body, pg_is_in_recovery() FROM notes";
  expect(await eventually("a read through base-ro", () => through("base-ro", read), patiently)).toBe("moored|t");
  expect(await through("base-rw", read)).toBe("moored|f");
  expect(await through("base-r", read)).toMatch(/^moored/);

  await kubectl("delete", "pod", "base-1");
  await shows(/2 +2 +Cluster in healthy state +base-2/);
  expect(await eventually("a read through base-rw", () => through("base-rw", read))).toBe("moored|f");
  await through("base-rw", "CREATE TABLE later AS SELECT 'written' AS body");
  await eventually("the old primary to follow", async () => (await through("base-ro", "TABLE later")) === "written");

  const pg = (...args: string[]) => lab.amarre(["pg", ...args, "--namespace", namespace]);
  await expect(pg("promote", "base", "7")).rejects.toThrow("has no instance 7; it has base-1, base-2");
  await pg("promote", "base", "1");
  await shows(/2 +2 +Cluster in healthy state +base-1/);
  expect(await pg("status", "base")).toMatch(/Failover: +ready.*base-1 +primary +no.*base-2 +replica +yes/s);
});

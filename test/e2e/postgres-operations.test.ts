import { readFile } from "node:fs/promises";
import { expect } from "vitest";
import { eventually } from "../../src/testing/eventually.ts";
import { test } from "./cluster.fixture.ts";

test("amarre pg reaches, fences and hibernates a lone instance, and kubectl drains its node (C 2570)", async ({
  apply,
  kubectl,
  lab,
  namespace,
}) => {
  const pg = (command: string, ...args: string[]) => lab.amarre(["pg", command, "--namespace", namespace, ...args]);
  const sql = async (text: string) => (await pg("psql", "base", "--", "-d", "app", "-Atc", text)).trim();
  await apply(await readFile(new URL("../../examples/first-database.yaml", import.meta.url), "utf8"));
  await kubectl("wait", "--for=condition=Ready", "cluster/base", "--timeout=4m");

  await sql("CREATE TABLE notes AS SELECT 'moored' AS body");
  await expect(sql("TABLE no_such_table")).rejects.toThrow(/exited with 1/);
  await expect(pg("psql", "base", "--replica")).rejects.toThrow("has no replica that runs");
  expect(await pg("logs", "base")).toMatch(/^base-1 .*no_such_table/m);
  expect((await pg("logs", "base", "1", "--tail", "2")).trimEnd().split("\n")).toHaveLength(2);

  await pg("fence", "on", "base", "1");
  await expect(kubectl("exec", "base-1", "-c", "postgres", "--", "pg_isready")).rejects.toThrow(/no response/);
  await pg("fence", "off", "base", "*");
  await pg("hibernate", "on", "base");
  expect(await kubectl("get", "pods,pvc", "-o", "name")).toBe("persistentvolumeclaim/base-1\n");
  await pg("hibernate", "off", "base");

  const node = await kubectl("get", "pod", "base-1", "-o", "jsonpath={.spec.nodeName}");
  await kubectl("drain", node, "--delete-emptydir-data", "--pod-selector=cnpg.io/cluster=base", "--timeout=4m");
  await eventually(
    "only the new instance",
    async () => (await kubectl("get", "pvc", "-o", "name")) === "persistentvolumeclaim/base-2\n",
  );
  expect(await sql("TABLE notes")).toBe("moored");
  expect(await pg("status", "base")).toMatch(/base-2 +primary/);
  await kubectl("delete", "node", node, "--ignore-not-found", "--wait=false");
});

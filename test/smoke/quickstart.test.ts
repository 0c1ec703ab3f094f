import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { packagePath } from "../../src/image/package-root.ts";
import { hostSettings, noTraces, trace } from "../host.fixture.ts";
import { newLab, reasonToSkip, removeLab, succeed } from "../lab.fixture.ts";

test("npm start runs PostgreSQL on nodes launched for it, twice does no harm, and down leaves nothing", async ({
  skip,
}) => {
  const obstacle = await reasonToSkip();
  skip(obstacle !== undefined, obstacle);
  const lab = await newLab();
  onTestFinished(() => removeLab(lab));
  const before = await hostSettings();
  // The user's own context, which leads nowhere: using it would fail.
  const own = join(lab.home.root, "own-kubeconfig");
  await writeFile(own, "not a kubeconfig");
  const start = () => succeed("npm", ["start"], { cwd: packagePath(), env: { ...lab.env, KUBECONFIG: own } });
  const sql = (pod: string, query: string) =>
    lab.kubectl(["exec", pod, "-c", "postgres", "--", "psql", "-d", "app", "-Atc", query]);
  const podUids = () => lab.kubectl(["get", "pods", "-A", "-o", "jsonpath={.items[*].metadata.uid}"]);

  const output = await start();
  const nodes = (await lab.kubectl(["get", "pods", "-o", "jsonpath={.items[*].spec.nodeName}"])).split(" ");
  expect(new Set(nodes).size).toBe(2);
  for (const node of nodes) expect(output).toMatch(new RegExp(`${node} .* quickstart-\\d +0\\.\\d*[1-9]`));
  expect(output).toMatch(/18\.\d+ +\| \S+ +\| streaming/);
  expect(output).toContain("amarre down");

  await sql("quickstart-1", "CREATE TABLE kept AS SELECT 42 AS answer");
  await lab.kubectl(["patch", "nodepool", "default", "--type=merge", "-p", '{"spec":{"limits":{"cpu":"31"}}}']);
  const pods = await podUids();
  await start();
  expect(await lab.kubectl(["get", "nodepool", "default", "-o", "jsonpath={.spec.limits.cpu}"])).toBe("31");
  expect(await podUids()).toBe(pods);
  expect(await sql("quickstart-2", "SELECT answer FROM kept")).toBe("42\n");
  expect(await hostSettings()).toMatchObject(before);
  expect(await readFile(own, "utf8")).toBe("not a kubeconfig");

  const left = await trace(lab);
  const running = await left();
  expect(running.loopDevices).toHaveLength(2);
  expect(running.processes.filter((command) => command.startsWith("kubelet "))).toHaveLength(3);
  expect(running.cgroups).not.toEqual([]);
  await lab.amarre(["down"]);
  expect(await left()).toEqual({ ...noTraces, files: ["own-kubeconfig"] });
});

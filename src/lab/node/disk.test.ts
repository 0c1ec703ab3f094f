import { mkdir, mkdtemp, readdir, readFile, rm, symlink, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { writeInto } from "./disk.ts";

test("links that a pod left on the disk do not lead a write outside it", async () => {
  const root = await mkdtemp(join(tmpdir(), "amarre-disk-"));
  onTestFinished(() => rm(root, { recursive: true }));
  const [disk, outside] = [join(root, "disk"), join(root, "outside")];
  for (const folder of [join(disk, "etc"), outside]) await mkdir(folder, { recursive: true });
  await writeFile(join(outside, "hosts"), "the host's");
  await symlink(join(outside, "hosts"), join(disk, "etc/hosts"));
  await symlink(outside, join(disk, "etc/cni"));

  await writeInto(disk, { "/etc/hosts": "the node's", "/etc/cni/net.d/pods": "" });
  expect(await readFile(join(disk, "etc/hosts"), "utf8")).toBe("the node's");
  expect(await readFile(join(outside, "hosts"), "utf8")).toBe("the host's");
  expect(await readdir(outside)).toEqual(["hosts"]);
});

import { cp, mkdir, mkdtemp, rm, symlink, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { packagePath } from "../../src/image/package-root.ts";
import { newLab, removeLab, succeed } from "../lab.fixture.ts";
import { test } from "./cluster.fixture.ts";

/** The files that git would have, as they are now. Building there leaves alone the dist/ that other tests run. */
async function copyOfCheckout(target: string): Promise<string> {
  const listing = ["ls-files", "-z", "--cached", "--others", "--exclude-standard"];
  const list = async (args: string[]) => (await succeed("git", args, { cwd: packagePath() })).split("\0");
  const deleted = await list(["ls-files", "-z", "--deleted"]);
  for (const file of await list(listing)) if (!deleted.includes(file)) await cp(packagePath(file), join(target, file));
  return target;
}

const sources: Record<string, (checkout: string) => Promise<string>> = {
  async "npm pack"(checkout) {
    await symlink(packagePath("node_modules"), join(checkout, "node_modules"));
    const tarball = (await succeed("npm", ["pack", "--silent"], { cwd: checkout })).trim().split("\n").at(-1);
    return join(checkout, tarball ?? "");
  },
  async "a git URL"(checkout) {
    const git = (...args: string[]) => succeed("git", args, { cwd: checkout });
    await git("init");
    await git("add", ".");
    await git("-c", "user.name=test", "-c", "user.email=", "commit", "--no-gpg-sign", "--no-verify", "-m", "Copy");
    return `git+file://${checkout}`;
  },
};

test.for(Object.entries(sources))("installed from %s, plan and up work", async ([, specOf], { lab: _ }) => {
  const own = await newLab();
  const folder = await mkdtemp(join(tmpdir(), "amarre-package-"));
  onTestFinished(async () => {
    await removeLab(own);
    await rm(folder, { recursive: true });
  });
  const spec = await specOf(await copyOfCheckout(join(folder, "checkout")));
  const cwd = join(folder, "a project");
  await mkdir(cwd);
  await writeFile(join(cwd, "package.json"), "{}");
  await succeed("npm", ["install", "--no-audit", "--no-fund", "--prefer-offline", spec], { cwd });
  await rm(join(folder, "checkout"), { recursive: true });
  const amarre = (...args: string[]) => succeed(join(cwd, "node_modules/.bin/amarre"), args, { cwd, env: own.env });

  const plan = JSON.parse(await amarre("plan", "-f", "node_modules/amarre/examples/quickstart.yaml", "-o", "json"));
  expect(plan.launch).toHaveLength(2);

  await amarre("up");
  const script = `${await amarre("env")}\nkubectl get deployments -n amarre-system -o jsonpath='{..availableReplicas}'`;
  expect(await succeed("sh", ["-c", script], { env: { ...own.env, KUBECONFIG: "" } })).toMatch(/^[1-9]( [1-9]){2}$/);
  await amarre("down");
});

import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { packagePath } from "../../src/image/package-root.ts";
import { noTraces, trace } from "../host.fixture.ts";
import { newLab, removeLab, succeed } from "../lab.fixture.ts";

/** Runs `npm start`'s program, with no terminal, after `pretence` has changed what it learns of the machine. */
function startAs(pretence: string, env: NodeJS.ProcessEnv): Promise<string> {
  const preload = `data:text/javascript,${encodeURIComponent(pretence)}`;
  return succeed(process.execPath, ["--import", preload, packagePath("dist", "cli", "quickstart.js")], { env });
}

test("without root, npm start uses simulated nodes and says that no container runs", async ({ skip }) => {
  skip(process.platform !== "linux", "the embedded cluster needs Linux");
  const lab = await newLab();
  onTestFinished(() => removeLab(lab));
  const output = await startAs("process.getuid = () => 1000", lab.env);
  expect(output).toMatch(/quickstart-2 +0\.\d*[1-9]/);
  expect(output).toContain("no container runs");

  const asOperator = ["--kubeconfig", join(lab.home.controlPlane, "pki", "amarre-nodes.kubeconfig")];
  expect(await lab.kubectl([...asOperator, "auth", "whoami"])).toContain("serviceaccount:amarre-system:amarre-nodes");
  const nodes = () => lab.kubectl(["get", "nodes", "-o", "jsonpath={.items[*].metadata.uid}"]);
  const before = await nodes();
  await lab.amarre(["up", "--simulated"]);
  expect(await nodes()).toBe(before);

  const left = await trace(lab);
  expect((await left()).processes).toContainEqual(expect.stringContaining("nodes.mjs"));
  await lab.amarre(["down"]);
  expect(await left()).toEqual(noTraces);
});

test.each([
  ["darwin", "lima"],
  ["win32", "wsl --install"],
])("on %s, npm start shows the plan and how to get Linux", async (platform, advice) => {
  const output = await startAs(`Object.defineProperty(process, "platform", { value: "${platform}" })`, {});
  expect(output).toContain("Launch 2 nodes");
  expect(output).toContain(advice);
});

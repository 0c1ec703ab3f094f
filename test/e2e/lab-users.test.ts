/** `npm start`, `up` and `env` for people other than root on Linux. */
import { chmod, chown, cp, mkdir, mkdtemp, rm, stat } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { test as anywhere, expect } from "vitest";
import { toolsFolder } from "../../src/control-plane/cache.ts";
import { findProgram } from "../../src/control-plane/toolchain.ts";
import { packagePath } from "../../src/image/package-root.ts";
import { noTraces, trace } from "../host.fixture.ts";
import { attempt, type Lab, labAt, type Outcome, succeed } from "../lab.fixture.ts";
import { test as asRoot } from "./cluster.fixture.ts";

const nobody = 65534;
/** What sudo tells a command about the user who ran it. */
const sudo = { SUDO_UID: String(nobody), SUDO_GID: String(nobody) };
const containing = (text: string) => expect.stringContaining(text);

interface User {
  /** In the user's default AMARRE_HOME. */
  readonly own: Lab;
  /** Runs a shell script as the user, with no terminal, in a copy of the package. `amarre` is defined. */
  shell(script: string): Promise<Outcome>;
}

const test = asRoot.extend<{ user: User }>({
  user: async ({ lab: _ }, use) => {
    const home = await mkdtemp("/var/tmp/amarre-user-");
    for (const part of ["dist", "examples", "package.json"])
      await cp(packagePath(part), join(home, part), { recursive: true });
    await cp(process.execPath, join(home, "bin", "node"));
    // These programs run from any path, so the user gets them without a download.
    const tools = join(home, ".cache", "amarre", basename(toolsFolder()));
    await mkdir(tools, { recursive: true });
    for (const name of ["etcd", "kube-apiserver", "kubectl"] as const)
      await succeed("cp", ["-a", "--reflink=auto", dirname(dirname((await findProgram(name)).path)), tools]);
    await succeed("chmod", ["-R", "a+rX", home]);
    await chown(home, nobody, nobody);
    await chmod(home, 0o700);
    const become = [`--reuid=${nobody}`, `--regid=${nobody}`, "--clear-groups"];
    const env = ["env", "-i", `HOME=${home}`, `PATH=${home}/bin:/usr/bin:/bin`];
    const amarre = 'amarre() { node dist/cli/amarre.js "$@"; }';
    const own = labAt(join(home, ".local/state/amarre"));
    await use({
      own,
      shell: (script) => attempt("setpriv", [...become, ...env, "sh", "-ec", `${amarre}\n${script}`], { cwd: home }),
    });
    await own.amarre(["down"], { env: sudo });
    await rm(home, { recursive: true });
  },
});

test("without root, npm start uses simulated nodes and says that no container runs", async ({ user }) => {
  const { own, shell } = user;
  expect(await shell("amarre up")).toMatchObject({ code: 1, stderr: expect.stringMatching(/sudo .*\n.*--simulated/) });
  const started = await shell("node dist/cli/quickstart.js");
  expect(started).toMatchObject({ code: 0, stdout: containing("no container runs") });
  expect(started.stdout).toMatch(/quickstart-2 +0\.\d*[1-9]/);

  const operator = join(own.home.controlPlane, "pki", "amarre-nodes.kubeconfig");
  const whoami = await shell(`eval "$(amarre env)"; kubectl --kubeconfig ${operator} auth whoami`);
  expect(whoami.stdout).toContain("serviceaccount:amarre-system:amarre-nodes");
  const nodes = `eval "$(amarre env)"; kubectl get nodes -o jsonpath='{..uid}'`;
  const before = (await shell(nodes)).stdout;
  expect(before).not.toBe("");
  expect(await shell(`amarre up --simulated; ${nodes}`)).toMatchObject({ code: 0, stdout: before });
  await expect(own.amarre(["up", "--simulated"], { env: sudo })).rejects.toThrow(`that user ${nobody} started`);

  const left = await trace(own);
  expect((await left()).processes).toContainEqual(containing("nodes.mjs"));
  expect(await shell("amarre down")).toMatchObject({ code: 0 });
  expect(await left()).toEqual(noTraces);
});

test("after up under sudo, the user has kubectl without it, and is told that down needs it", async ({ user }) => {
  const { own, shell } = user;
  const umask = process.umask(0o077);
  await own.amarre(["up"], { env: sudo }).finally(() => process.umask(umask));
  expect((await stat(own.home.kubeconfig)).mode & 0o777).toBe(0o600);
  const script =
    'eval "$(amarre env)"; kubectl config set-context --current --namespace x >&2; kubectl get nodes -o name';
  expect(await shell(script)).toMatchObject({ code: 0, stdout: "node/system\n" });
  expect(await shell("amarre down")).toMatchObject({ code: 1, stderr: containing("needs root. Run: sudo") });
});

anywhere.each([
  ["darwin", "lima"],
  ["win32", "wsl --install"],
])("told that it is on %s, npm start shows the plan and how to get Linux", async (platform, advice) => {
  const pretence = `data:text/javascript,Object.defineProperty(process, "platform", { value: "${platform}" })`;
  const output = await succeed(process.execPath, ["--import", pretence, packagePath("dist", "cli", "quickstart.js")]);
  expect(output).toContain("Launch 2 nodes");
  expect(output).toContain(advice);
});

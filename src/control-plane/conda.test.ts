import { createHash } from "node:crypto";
import { once } from "node:events";
import { chmodSync, existsSync, mkdirSync, readFileSync, rmSync, statSync, symlinkSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { dirname, join } from "node:path";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { identify, isAlive } from "../lab/process-identity.ts";
import { eventually } from "../testing/eventually.ts";
import { openToolsFolder } from "./cache.ts";
import { bareHost, inAnotherProcess, scratchFolder } from "./host.fixture.ts";
import { cacheFolder, findPostgres, findProgram } from "./toolchain.ts";

/** Stands in for conda. It logs its arguments, leaves half a package, and finishes unless told to hold or fail. */
const installer = (root: string) => `#!${process.execPath}
const fs = require("node:fs"), args = process.argv.slice(2), root = ${JSON.stringify(root)};
const prefix = args[args.indexOf("--prefix") + 1], half = process.env.CONDA_PKGS_DIRS + "/half";
if (fs.existsSync(half) || fs.existsSync(prefix)) throw new Error("found leftovers");
for (const folder of [half, prefix + "/bin"]) fs.mkdirSync(folder, { recursive: true });
fs.appendFileSync(root + "/calls", JSON.stringify({ pid: process.pid, args }) + "\\n");
if (fs.existsSync(root + "/fail")) { console.error("nothing provides it"); process.exit(1); }
const timer = setInterval(() => {
  if (fs.existsSync(root + "/hold")) return;
  for (const name of ["etcd", "kubelet"]) fs.writeFileSync(prefix + "/bin/" + name, "", { mode: 0o755 });
  fs.rmdirSync(half);
  clearInterval(timer);
}, 20);
`;

function hostWith(name?: string, ...programs: string[]) {
  const { root, bin } = bareHost("flock", ...programs);
  if (name) writeFileSync(join(bin, name), installer(root), { mode: 0o755 });
  const calls = (): { pid: number; args: string[] }[] =>
    readFileSync(join(root, "calls"), "utf8")
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line));
  return { root, calls };
}

test.each(["micromamba", "mamba", "conda"])(
  "%s fetches the one pinned package, from conda-forge alone",
  async (name) => {
    const { calls } = hostWith(name);
    const onProgress = vi.fn();
    const { path } = await findProgram("etcd", { onProgress });
    expect(await findProgram("etcd", { onProgress })).toEqual({ path, libraryPath: [] });
    expect(path.startsWith(cacheFolder())).toBe(true);
    expect(calls().map(({ args }) => args.slice(-4))).toEqual([
      ["--override-channels", "--channel", "conda-forge", "etcd=3.4.16"],
    ]);
    expect(onProgress.mock.calls).toEqual([["Downloading etcd 3.4.16 from conda-forge"]]);
  },
);

test("the Kubernetes version chooses Kubernetes' programs and no others", async () => {
  const { calls } = hostWith("conda");
  for (const name of ["kubelet", "etcd"] as const) await findProgram(name, { kubernetesVersion: "v1.33.4" });
  expect(calls().map(({ args }) => args.at(-1))).toEqual(["kubernetes-server=1.33.4", "etcd=3.4.16"]);
});

test("callers that ask at once share one download", async () => {
  const { calls } = hostWith("micromamba");
  const found = await Promise.all([1, 2, 3, 4].map(() => findProgram("etcd")));
  expect(new Set(found.map(({ path }) => path)).size).toBe(1);
  expect(calls()).toHaveLength(1);
});

test("an installer ends with the process that started it", async () => {
  const { root, calls } = hostWith("micromamba", "setpriv");
  writeFileSync(join(root, "hold"), "");
  const first = inAnotherProcess("toolchain.ts", 'await subject.findProgram("etcd");');
  const { pid } = await eventually("the installer to start", () => calls()[0]);
  const installing = identify(pid);
  expect(isAlive(installing)).toBe(true);
  first.kill("SIGKILL");
  await eventually("the installer to end", () => !isAlive(installing));
});

test("after a kill halfway, the next caller waits for an installer that lingers and starts afresh", async () => {
  const { root, calls } = hostWith("micromamba");
  writeFileSync(join(root, "hold"), "");
  const first = inAnotherProcess("toolchain.ts", 'await subject.findProgram("etcd");');
  const orphan = await eventually("the installer to start", () => calls()[0]);
  first.kill("SIGKILL");
  await once(first, "exit");

  const onProgress = vi.fn();
  const second = findProgram("etcd", { onProgress });
  await eventually("word of the wait", () => onProgress.mock.calls.length);
  process.kill(orphan.pid, "SIGKILL");
  rmSync(join(root, "hold"));
  expect(existsSync((await second).path)).toBe(true);
  expect(onProgress.mock.calls.flat()).toEqual(["Waiting for another download", expect.stringMatching(/^Downloading/)]);
});

test("a failed download gives the installer's words and a command, and is not remembered", async () => {
  const { root } = hostWith("mamba");
  writeFileSync(join(root, "fail"), "");
  await expect(findPostgres("17.99")).rejects.toThrow(/postgresql 17.99 .*nothing provides it.*mamba search/s);
  rmSync(join(root, "fail"));
  await expect(findPostgres("17.99")).resolves.toMatch(/postgresql-17.99$/);
});

test("a program deleted from the cache is reported with the folder to remove", async () => {
  hostWith("mamba");
  const { path } = await findProgram("etcd");
  rmSync(path);
  await expect(findProgram("etcd")).rejects.toThrow(`Remove ${dirname(dirname(path))}`);
});

test.each(["", "../18", "18 --yes", "latest"])("%j is refused as a version", async (version) => {
  hostWith("mamba");
  await expect(findPostgres(version)).rejects.toThrow("is not a version of postgresql");
});

test("the folder that is open to all users is refused when others could write to it", async () => {
  const parent = scratchFolder();
  const folder = await openToolsFolder(parent);
  expect(statSync(folder).mode & 0o777).toBe(0o755);
  chmodSync(folder, 0o777);
  await expect(openToolsFolder(parent)).rejects.toThrow("only you can write");
  rmSync(folder, { recursive: true });
  mkdirSync(join(parent, "elsewhere"));
  symlinkSync(join(parent, "elsewhere"), folder);
  await expect(openToolsFolder(parent)).rejects.toThrow("only you can write");
});

describe("with no installer on the host", () => {
  async function release(program: string, checksum: string | undefined): Promise<void> {
    const server = createServer(({ url = "" }, response) => {
      const body = url.endsWith(".sha256") ? checksum : program;
      response.writeHead(body === undefined ? 404 : 200).end(body);
    }).listen(0, "127.0.0.1");
    onTestFinished(() => void server.close());
    await once(server, "listening");
    vi.stubEnv("AMARRE_MICROMAMBA_RELEASES", `http://127.0.0.1:${(server.address() as AddressInfo).port}`);
  }
  const sha256 = (text: string) => createHash("sha256").update(text).digest("hex");

  test("micromamba is fetched and used", async () => {
    const { root, calls } = hostWith();
    await release(installer(root), `${sha256(installer(root))}  micromamba\n`);
    await findProgram("etcd");
    expect(calls()).toHaveLength(1);
  });

  test.each([
    ["another checksum", sha256("something else"), /does not match its published SHA-256.*Install it with/s],
    ["no checksum", undefined, /\.sha256: HTTP 404.*Install it with/s],
  ])("a download with %s never runs", async (_, checksum, message) => {
    const { root } = hostWith();
    await release(installer(root), checksum);
    await expect(findProgram("etcd")).rejects.toThrow(message);
    expect(existsSync(join(root, "calls"))).toBe(false);
  });
});

/** Unpacks Debian packages into the cache. Nothing is installed, and none of a package's scripts runs. */
import { existsSync } from "node:fs";
import { mkdir, readdir, readFile, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { messageOf } from "../kube/errors.ts";
import { type FetchOptions, fillOnce, type RunLocked, toolsFolder } from "./cache.ts";
import { findExecutable } from "./program.ts";

export interface Unpacked {
  readonly programFolders: readonly string[];
  readonly libraryPath: readonly string[];
}

/** Unpacks a package, with those of its libraries that the host lacks. */
export async function unpackPackage(name: string, options: FetchOptions): Promise<Unpacked> {
  const [aptGet, dpkgDeb] = [findExecutable("apt-get"), findExecutable("dpkg-deb")];
  if (!aptGet || !dpkgDeb) throw new Error("only apt's packages can be unpacked without installing them");
  const home = join(toolsFolder(), await distribution());
  const folder = join(home, name);

  const fill = async (run: RunLocked): Promise<void> => {
    options.onProgress?.(`Downloading ${name} from the distribution`);
    const state = join(home, "apt-state");
    const downloads = join(state, "downloads");
    await rm(downloads, { recursive: true, force: true });
    const settings = await privateState(state);
    await mkdir(downloads);
    const apt = (...args: string[]): Promise<string> =>
      run(aptGet, [...settings, ...args], { cwd: downloads, env: { LC_ALL: "C" } });
    const download = async (): Promise<void> => {
      const plan = await apt("install", "--simulate", "--no-install-recommends", name);
      await apt("download", name, ...librariesIn(plan));
    };
    // The lists are fetched when they turn out to be absent or stale.
    await download().catch(async () => {
      // One broken source fails the update, though the others may hold the package.
      const updateFailure = await apt("update").then(() => "", messageOf);
      await download().catch((error: unknown) => {
        throw new Error([messageOf(error), updateFailure].join("\n").trim(), { cause: error });
      });
    });
    for (const file of await readdir(downloads)) await run(dpkgDeb, ["--extract", join(downloads, file), folder]);
    await rm(downloads, { recursive: true });
  };

  await fillOnce({ folder, lock: "apt", fill }, options);
  const triplet = `${process.arch === "arm64" ? "aarch64" : "x86_64"}-linux-gnu`;
  const within = (...paths: string[]): string[] => paths.map((path) => join(folder, path)).filter(existsSync);
  return {
    programFolders: within("usr/bin", "usr/sbin", "bin", "sbin"),
    libraryPath: within(`usr/lib/${triplet}`, `lib/${triplet}`),
  };
}

/** The libraries that a simulated install would add. The C library stays the host's, to match the host's loader. */
function librariesIn(plan: string): string[] {
  const added = [...plan.matchAll(/^Inst (lib\S+)/gm)].flatMap(([, name]) => name ?? []);
  return added.filter((name) => !/^lib(c6|c-(?!ares)|python|perl)/.test(name));
}

/** Options that give apt its own lists and caches, while it keeps the host's sources, keys and proxy. */
async function privateState(state: string): Promise<string[]> {
  await mkdir(join(state, "lists/partial"), { recursive: true });
  await mkdir(join(state, "archives/partial"), { recursive: true });
  // The host's hooks write to its own caches, and one wakes PackageKit.
  const hooks = ["APT::Update", "APT::Install", "AptCli::Hooks"];
  const file = join(state, "apt.conf");
  await writeFile(file, hooks.map((hook) => `#clear ${hook};\n`).join(""));
  const settings = [
    `Dir::State::Lists=${join(state, "lists")}`,
    `Dir::Cache=${state}`,
    "Dir::Cache::pkgcache=pkgcache.bin",
    "Dir::Cache::srcpkgcache=srcpkgcache.bin",
    `Dir::Log=${state}`,
    "Acquire::Languages=none",
  ];
  return ["--quiet", "--config-file", file, ...settings.flatMap((setting) => ["--option", setting])];
}

/** Such as `debian-12`: packages fit the libraries of one release. */
async function distribution(): Promise<string> {
  const release = existsSync("/etc/os-release") ? await readFile("/etc/os-release", "utf8") : "";
  const field = (key: string): string | undefined => new RegExp(`^${key}="?([\\w.]+)`, "m").exec(release)?.[1];
  return `${field("ID") ?? "linux"}-${field("VERSION_ID") ?? "rolling"}`;
}

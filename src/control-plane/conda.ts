import { existsSync } from "node:fs";
import { mkdir, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { messageOf } from "../kube/errors.ts";
import { type FetchOptions, fillOnce, isComplete, type RunLocked, toolsFolder } from "./cache.ts";
import { fetchMicromamba } from "./micromamba.ts";
import { findExecutable } from "./program.ts";

export interface CondaPackage {
  readonly name: string;
  /** Whole, such as `18.6`, or its first numbers, for the newest that starts with them. */
  readonly version: string;
}

/** Returns the prefix that holds a conda-forge package and what it depends on. */
export async function condaPrefix(
  { name, version }: CondaPackage,
  options: FetchOptions,
  parent = toolsFolder(),
): Promise<string> {
  if (!/^\d{1,4}(\.\d{1,4}){0,2}$/.test(version)) {
    throw new Error(`${JSON.stringify(version)} is not a version of ${name}: give numbers and dots only`);
  }
  const folder = join(parent, `${name}-${version}`);
  if (isComplete(folder)) return folder;
  const installer =
    ["micromamba", "mamba", "conda"].map((program) => findExecutable(program)).find(Boolean) ??
    (await fetchMicromamba(options));
  const source = ["--override-channels", "--channel", "conda-forge", `${name}=${version}`];

  async function fill(run: RunLocked): Promise<void> {
    options.onProgress?.(`Downloading ${name} ${version} from conda-forge`);
    const root = join(toolsFolder(), "conda");
    const unfinished = join(root, "unfinished");
    // An installer that was cut short may have left half a package, which the next one would trust.
    if (existsSync(unfinished)) await rm(root, { recursive: true });
    await mkdir(root, { recursive: true });
    await writeFile(unfinished, "");
    const env = {
      MAMBA_ROOT_PREFIX: root,
      CONDA_PKGS_DIRS: join(root, "pkgs"),
      CONDA_REGISTER_ENVS: "false",
      XDG_CACHE_HOME: join(root, "cache"),
    };
    try {
      await run(installer, ["create", "--yes", "--prefix", folder, ...source], { env });
    } catch (error) {
      options.signal?.throwIfAborted();
      throw new Error(
        `${name} ${version} could not be had from conda-forge: ${messageOf(error)}\n` +
          `Check the version and your network or mirror with: ${installer} search ${source.join(" ")}`,
        { cause: error },
      );
    }
    await rm(unfinished);
  }
  return fillOnce({ folder, lock: "conda", fill }, options);
}

import { createHash } from "node:crypto";
import { mkdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { messageOf } from "../kube/errors.ts";
import { type FetchOptions, fillOnce, toolsFolder } from "./cache.ts";

const release = "2.9.0-0";
const releases = "https://github.com/mamba-org/micromamba-releases/releases/download";
const platforms: Partial<Record<NodeJS.Architecture, string>> = { x64: "linux-64", arm64: "linux-aarch64" };
const timeoutMs = 5 * 60_000;

/** Fetches micromamba from its makers' release, and checks it against the SHA-256 published beside it. */
export async function fetchMicromamba(options: FetchOptions): Promise<string> {
  const folder = join(toolsFolder(), `micromamba-${release}`);
  const path = join(folder, "micromamba");
  async function fill(): Promise<void> {
    const platform = platforms[process.arch];
    if (!platform) throw new Error(`it has no release for ${process.arch}`);
    const url = `${process.env.AMARRE_MICROMAMBA_RELEASES || releases}/${release}/micromamba-${platform}`;
    options.onProgress?.(`Downloading micromamba ${release}`);
    const [published] = (await download(`${url}.sha256`, options)).toString().trim().split(/\s/);
    const program = await download(url, options);
    if (createHash("sha256").update(program).digest("hex") !== published?.toLowerCase()) {
      throw new Error(`${url} does not match its published SHA-256`);
    }
    await mkdir(folder, { recursive: true });
    await writeFile(path, program, { mode: 0o755 });
  }
  try {
    await fillOnce({ folder, lock: "micromamba", fill }, options);
    return path;
  } catch (error) {
    options.signal?.throwIfAborted();
    throw new Error(
      `none of micromamba, mamba and conda is on PATH, and micromamba could not be fetched: ${messageOf(error)}\n` +
        "Install it with: curl -fsSL https://micro.mamba.pm/install.sh | bash",
      { cause: error },
    );
  }
}

async function download(url: string, { signal }: FetchOptions): Promise<Buffer> {
  try {
    const response = await fetch(url, {
      signal: AbortSignal.any([AbortSignal.timeout(timeoutMs), ...(signal ? [signal] : [])]),
    });
    if (!response.ok) throw new Error(`HTTP ${response.status}`);
    return Buffer.from(await response.arrayBuffer());
  } catch (error) {
    // fetch() keeps the useful half of its error in the cause.
    throw new Error(`${url}: ${messageOf((error instanceof Error && error.cause) || error)}`, { cause: error });
  }
}

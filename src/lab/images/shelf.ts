/** The images that a cluster's registry serves, as files in its home. */
import { existsSync } from "node:fs";
import { mkdir, writeFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { z } from "zod";
import { cacheFolder } from "../../control-plane/toolchain.ts";
import { linkOrCopy } from "../../image/files.ts";
import type { Image } from "../../image/image.ts";
import type { Home } from "../home.ts";
import { gateway, ports } from "../network.ts";
import { readStored, writeStored } from "../stored.ts";

export interface NamedImage {
  /** Each is `HOST/REPOSITORY:TAG`. The tag `*` stands for any. */
  readonly names: readonly string[];
  readonly image: Image;
}

const Document = z.object({ digest: z.string(), json: z.string() });
const Layer = z.object({ digest: z.string(), size: z.number(), path: z.string() });
const Index = z.object({
  images: z.array(
    z.object({
      names: z.array(z.string()),
      image: z.object({ manifest: Document, config: Document, layers: z.array(Layer) }),
    }),
  ),
});

const indexOf = (home: Home): string => join(home.images, "index.json");
export const layersFolder = (home: Home): string => join(home.images, "layers");
/** containerd's `config_path`, which it reads at each pull. */
export const hostsFolder = (home: Home): string => join(home.images, "hosts");

export async function readShelf(home: Home): Promise<NamedImage[]> {
  const { images = [] } = (await readStored(indexOf(home), Index)) ?? {};
  return images.map(({ names, image }) => {
    const layers = image.layers.map((layer) => ({ ...layer, path: join(layersFolder(home), basename(layer.path)) }));
    return { names, image: { ...image, layers } };
  });
}

/** Offers images to the nodes, running or not. Earlier images keep the names that these do not take. */
export async function shelve(home: Home, images: readonly NamedImage[]): Promise<void> {
  await mkdir(home.images, { recursive: true, mode: 0o700 });
  for (const { path } of images.flatMap(({ image }) => image.layers)) {
    const kept = join(layersFolder(home), basename(path));
    if (!existsSync(kept)) await linkOrCopy(path, kept, cacheFolder());
  }
  const taken = images.flatMap(({ names }) => names);
  for (const host of new Set(taken.map((name) => name.slice(0, name.indexOf("/"))))) {
    const mirror = `[host."http://${gateway}:${ports.registry}"]\ncapabilities = ["pull", "resolve"]\n`;
    const file = join(hostsFolder(home), host, "hosts.toml");
    await mkdir(join(hostsFolder(home), host), { recursive: true });
    if (!existsSync(file)) await writeFile(file, mirror);
  }
  const earlier = (await readShelf(home))
    .map(({ names, image }) => ({ names: names.filter((name) => !taken.includes(name)), image }))
    .filter(({ names }) => names.length > 0);
  await writeStored(indexOf(home), { images: [...images, ...earlier] });
}

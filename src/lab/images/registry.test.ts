import { mkdtemp, rm } from "node:fs/promises";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { text } from "../../image/files.ts";
import { imageOf } from "../../image/image.ts";
import { buildLayer, sha256 } from "../../image/layer.ts";
import { defaultPostgresImage } from "../../kinds/cluster-names.ts";
import { homeAt } from "../home.ts";
import { listen } from "../services.ts";
import { defaultPostgresVersion, postgresRepository, postgresVersionOf } from "./names.ts";
import { imageProvider } from "./on-demand.ts";
import { registry } from "./registry.ts";
import { readShelf, shelve } from "./shelf.ts";

async function start(standIns: boolean) {
  const home = homeAt(await mkdtemp(join(tmpdir(), "amarre-registry-")));
  const built: string[] = [];
  const provide = imageProvider(home, async (name) => {
    built.push(name);
    if (name.endsWith(".99")) throw new Error("no such version");
    await offer(name, name);
  });
  const server = createServer(registry({ images: () => readShelf(home), standIns, provide }));
  const port = await listen(server, "127.0.0.1", 0);
  onTestFinished(async () => {
    server.close().closeAllConnections();
    await rm(home.root, { recursive: true });
  });
  const get = (path: string) => fetch(`http://127.0.0.1:${port}/v2/${path}`);
  async function offer(content: string, ...names: string[]) {
    const cache = join(home.root, "cache");
    const image = imageOf([await buildLayer({ "/file": text(content) }, cache)], {});
    await shelve(home, [{ names, image }]);
    await rm(cache, { recursive: true });
    return image.manifest.digest;
  }
  return {
    get,
    digestOf: async (host: string, tag: string) =>
      (await get(`team/app/manifests/${tag}?ns=${host}`)).headers.get("docker-content-digest"),
    offer,
    built,
  };
}

test("all that a manifest names is served under its digest, even once the cache is gone", async () => {
  const { get, offer } = await start(true);
  await offer("one", "a.test/team/app:1");
  const { config, layers } = await (await get("team/app/manifests/1?ns=a.test")).json();
  for (const { digest, size } of [config, ...layers]) {
    const blob = Buffer.from(await (await get(`team/app/blobs/${digest}`)).arrayBuffer());
    expect([`sha256:${sha256(blob)}`, blob.length]).toEqual([digest, size]);
  }
  expect((await get("team/app/blobs/index.json")).status).toBe(404);
});

test("a new image takes its names and leaves the others", async () => {
  const { digestOf, offer } = await start(true);
  const first = await offer("one", "a.test/team/app:1", "a.test/team/app:latest");
  const second = await offer("two", "a.test/team/app:latest");
  expect([await digestOf("a.test", "1"), await digestOf("a.test", "latest")]).toEqual([first, second]);
  expect(await digestOf("b.test", "1")).toBeNull();
});

test.each([true, false])("a stand-in answers for any tag only while it is wanted (%s)", async (standIns) => {
  const { digestOf, offer } = await start(standIns);
  const digest = await offer("one", "a.test/team/app:*");
  expect(await digestOf("a.test", "7")).toBe(standIns ? digest : null);
});

test("a Cluster that names no image gets the built-in one", () => {
  expect(postgresVersionOf(defaultPostgresImage)).toBe(defaultPostgresVersion);
});

test.each([
  ["16", "16.14"],
  ["17-minimal-bookworm", "17.10"],
  ["17.2-5", "17.2"],
  ["18.4-202605180819-standard-trixie", "18.4"],
  ["15.8", undefined],
  ["18beta1", undefined],
  ["170", undefined],
])("the tag %s stands for PostgreSQL %s", (tag, version) => {
  expect(postgresVersionOf(`${postgresRepository}:${tag}`)).toBe(version);
});

test("an image is built once, when first pulled, and a build that fails says why", async () => {
  const { get, built } = await start(true);
  const pull = (tag: string) => get(`cloudnative-pg/postgresql/manifests/${tag}?ns=ghcr.io`);
  const [failed, ...pulls] = await Promise.all(["17.99", "17", "17.10-system-trixie", "15"].map(pull));
  expect(pulls.map(({ status }) => status)).toEqual([200, 200, 404]);
  expect([failed?.status, await failed?.text()]).toEqual([500, "no such version"]);
  expect((await pull("17-standard-bookworm")).status).toBe(200);
  expect(built.sort()).toEqual([`${postgresRepository}:17.10`, `${postgresRepository}:17.99`]);
});

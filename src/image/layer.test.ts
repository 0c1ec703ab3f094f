import { execFileSync } from "node:child_process";
import { chmod, mkdir, mkdtemp, readdir, readFile, readlink, rm, stat, utimes, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterEach, beforeEach, describe, expect, test } from "vitest";
import { copyOf, entriesOf, linkTo, relocated, text, treeOf, writeFiles } from "./files.ts";
import { contentTag, imageOf } from "./image.ts";
import { buildLayer, sha256 } from "./layer.ts";

let folder: string;
const at = (...parts: string[]) => join(folder, ...parts);
beforeEach(async () => {
  folder = await mkdtemp(join(tmpdir(), "amarre layer "));
});
afterEach(() => rm(folder, { recursive: true }));

describe("a layer", () => {
  test("unpacks with the system's tar, long and foreign names included", async () => {
    const long = `/${"deep/".repeat(60)}${"é".repeat(90)}`;
    await writeFile(at("program"), "code", { mode: 0o4700 });
    const files = { [long]: text("far"), "/bin/run": copyOf(at("program")), "/short": linkTo(long) };
    const layer = await buildLayer(files, at("store"));
    await mkdir(at("root"));
    execFileSync("tar", ["-xpf", layer.path, "-C", at("root")]);

    expect(layer.digest).toBe(`sha256:${sha256(await readFile(layer.path))}`);
    expect(await readFile(at("root", long), "utf8")).toBe("far\n");
    expect(await readlink(at("root/short"))).toBe(long);
    expect((await stat(at("root/bin/run"))).mode & 0o7777).toBe(0o755);
  });

  test("has the same digest whatever the order, times and umask of its files", async () => {
    await writeFile(at("a"), "one", { mode: 0o644 });
    const first = await buildLayer({ "/a": copyOf(at("a")), "/b": text("two") }, at("first"));
    await utimes(at("a"), 5, 5);
    await chmod(at("a"), 0o600);
    const second = await buildLayer({ "/b": text("two"), "/a": copyOf(at("a")) }, at("second"));
    expect(second.digest).toBe(first.digest);
  });

  test("is reused until a file changes, and then the image's tag changes", async () => {
    await mkdir(at("app"));
    await writeFile(at("app/main.mjs"), "one");
    const build = async () => buildLayer(await treeOf(at("app"), "/app"), at("store"));
    const first = await build();
    const { ino } = await stat(first.path);
    expect((await stat((await build()).path)).ino).toBe(ino);

    await writeFile(at("app/main.mjs"), "other");
    expect(contentTag(imageOf([await build()], {}))).not.toBe(contentTag(imageOf([first], {})));
  });

  test("is built again when the store has lost it", async () => {
    const layer = await buildLayer({ "/a": text("one") }, at("store"));
    await rm(layer.path);
    expect(await buildLayer({ "/a": text("one") }, at("store"))).toEqual(layer);
    expect((await readdir(at("store"))).filter((name) => name.endsWith(".tar"))).toHaveLength(1);
  });

  test("refuses a file under a link, which would be written wherever the link leads", () => {
    expect(() => entriesOf({ "/lib": linkTo("usr/lib"), "/lib/a": text("") })).toThrow("/lib/a lies under /lib");
    expect(() => entriesOf({ "/a/../../b": text("") })).toThrow("not an absolute path");
  });
});

test("only files of the cache are hard-linked, and a copy is never set-user-ID", async () => {
  await mkdir(at("cache"));
  await writeFile(at("cache/kubelet"), "");
  await writeFile(at("mount"), "", { mode: 0o4755 });
  await writeFiles({ "/kubelet": copyOf(at("cache/kubelet")), "/mount": copyOf(at("mount")) }, at("root"), at("cache"));
  expect([(await stat(at("cache/kubelet"))).nlink, (await stat(at("mount"))).nlink]).toEqual([2, 1]);
  expect((await stat(at("root/mount"))).mode & 0o7777).toBe(0o755);
});

describe("relocation", () => {
  const relocate = (content: string, from: string, to: string) =>
    relocated(Buffer.from(content), { from, to }).toString();

  test("rewrites text freely", () => {
    expect(relocate("a=/é/x b=/é/y", "/é", "/$&longer")).toBe("a=/$&longer/x b=/$&longer/y");
  });

  test("keeps every offset of a binary", () => {
    expect(relocate("\0/cache/a:/cache/b\0next\0", "/cache", "/pg")).toBe("\0/pg/a:/pg/b\0\0\0\0\0\0\0next\0");
    expect(relocate("/c/a\0\0\0\0next\0", "/c", "/long")).toBe("/long/a\0next\0");
  });

  test("refuses to overwrite the next string", () => {
    expect(() => relocate("/c/a\0\0\0next\0", "/c", "/long")).toThrow("no room");
  });
});

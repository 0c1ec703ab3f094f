import { mkdir, mkdtemp, readdir, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterEach, beforeEach, expect, test } from "vitest";
import { DiskStore } from "./store.ts";

let root: string;
beforeEach(async () => {
  root = await mkdtemp(join(tmpdir(), "store-"));
});
afterEach(() => rm(root, { recursive: true }));

test("a new data folder is given its format's version", async () => {
  await DiskStore.open(root);
  expect(await readFile(join(root, "format"), "utf8")).toBe("1\n");
});

test("a data folder of another format is refused untouched", async () => {
  await writeFile(join(root, "format"), "2\n");
  await mkdir(join(root, "scratch", "theirs"), { recursive: true });
  await expect(DiskStore.open(root)).rejects.toThrow(/format says "2", and this Amarre reads format 1/);
  expect(await readdir(join(root, "scratch"))).toEqual(["theirs"]);
});

test("operations on one volume take turns, also after a failure, while other volumes go on", async () => {
  const store = await DiskStore.open(root);
  const order: string[] = [];
  let fail = (_: Error): void => undefined;
  const blocked = new Promise((_, reject) => {
    fail = reject;
  });
  const first = store.hold("a", () => blocked);
  const second = store.hold("a", async () => order.push("a"));
  await store.hold("b", async () => order.push("b"));
  expect(order).toEqual(["b"]);
  fail(new Error("broken"));
  await expect(first).rejects.toThrow("broken");
  await second;
  expect(order).toEqual(["b", "a"]);
});

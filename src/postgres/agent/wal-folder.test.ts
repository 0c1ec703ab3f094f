import { cp, mkdir, mkdtemp, readdir, readFile, readlink, rename, rm, symlink, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { expect, it, onTestFinished } from "vitest";
import { moveWal } from "./wal-folder.ts";

type Folders = Record<"volumeFolder" | "dataFolder" | "walFolder", string>;

const copied = ({ dataFolder, walFolder }: Folders) => cp(`${dataFolder}/pg_wal`, walFolder, { recursive: true });
const halfCopied = ({ walFolder }: Folders) => writeFile(`${walFolder}/segment`, "com");
const setAside = (at: Folders) => rename(`${at.dataFolder}/pg_wal`, `${at.volumeFolder}/pg_wal.moved`);
const linked = ({ dataFolder, walFolder }: Folders) => symlink(walFolder, `${dataFolder}/pg_wal`);

it.each([
  ["nothing", []],
  ["half a copy", [copied, halfCopied]],
  ["setting the old folder aside", [copied, setAside]],
  ["making the link", [copied, setAside, linked]],
])("moves all the WAL after a crash that followed %s", async (_, steps) => {
  const root = await mkdtemp(`${tmpdir()}/amarre-wal-`);
  onTestFinished(() => rm(root, { recursive: true }));
  const at = { volumeFolder: `${root}/data`, dataFolder: `${root}/data/pgdata`, walFolder: `${root}/wal/pg_wal` };
  for (const folder of [`${at.dataFolder}/pg_wal/archive_status`, `${root}/wal`])
    await mkdir(folder, { recursive: true });
  await writeFile(`${at.dataFolder}/pg_wal/segment`, "commits");
  for (const step of steps) await step(at);

  await moveWal(at);
  expect(await readlink(`${at.dataFolder}/pg_wal`)).toBe(at.walFolder);
  expect(await readdir(at.walFolder)).toEqual(["archive_status", "segment"]);
  expect(await readFile(`${at.walFolder}/segment`, "utf8")).toBe("commits");
  expect(await readdir(at.volumeFolder)).toEqual(["pgdata"]);
});

import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { accountFiles, systemPath } from "./base-images.ts";
import { type Files, treeOf } from "./files.ts";
import { type Image, imageOf } from "./image.ts";
import { buildLayer, type Layer } from "./layer.ts";
import { installed, type Program } from "./programs.ts";

export interface PostgresTools {
  /** A conda prefix that holds the `postgresql` package. */
  readonly prefix: string;
  /** Of this machine. They bring its glibc along; initdb asks `locale` which collations exist. */
  readonly bash: Program;
  readonly locale: Program;
}

const postgres = { name: "postgres", id: 26, home: "/var/lib/postgresql" };
const forBuilding = /^(conda-meta|include|man|share\/(man|doc|info)|lib\/(cmake|pkgconfig|pgxs))$|\.a$/;

/** PostgreSQL where Debian's packages, and so CloudNativePG's images, keep it. `version` is like `18.6`. */
export async function buildPostgresImage(
  base: Layer,
  { prefix, bash, locale }: PostgresTools,
  store: string,
): Promise<{ image: Image; version: string }> {
  const { stdout } = await promisify(execFile)(join(prefix, "bin/pg_config"), ["--configure", "--version"]);
  const from = /'--prefix=(.*?)' '/.exec(stdout)?.[1];
  const [, version, major] = /^PostgreSQL ((\d+)\.\d+)/m.exec(stdout) ?? [];
  if (!from || !version) throw new Error(`${prefix} holds no PostgreSQL; delete that folder and try again`);
  const to = `/usr/lib/postgresql/${major}`;
  const files: Files = {
    ...(await installed({ bash, locale })),
    ...(await utf8Locale()),
    ...(await treeOf(prefix, to, { keep: (path) => !forBuilding.test(path), relocate: { from, to } })),
    ...accountFiles(postgres),
    [postgres.home]: { type: "directory", owner: postgres.id },
    "/run/postgresql": { type: "directory", owner: postgres.id },
  };
  const image = imageOf([base, await buildLayer(files, store)], {
    Cmd: ["bash"],
    Env: [`PATH=${to}/bin:${systemPath}`, "LANG=C.UTF-8", `PG_MAJOR=${major}`],
    User: `${postgres.id}:${postgres.id}`,
  });
  return { image, version };
}

async function utf8Locale(): Promise<Files> {
  const folder = ["/usr/lib/locale/C.utf8", "/usr/lib/locale/C.UTF-8"].find(existsSync);
  if (!folder)
    throw new Error("this machine has no C.UTF-8 locale; run `localedef --no-archive -i C -f UTF-8 C.UTF-8` as root");
  return treeOf(folder, folder);
}

import { accountFiles, systemPath } from "./base-images.ts";
import { type Image, imageOf } from "./image.ts";
import { buildLayer, type Layer } from "./layer.ts";
import { installed, type Program } from "./programs.ts";

/** The user of CloudNativePG's image. */
const account = { name: "pgbouncer", id: 998, home: "/tmp" };

export async function buildPgbouncerImage(base: Layer, pgbouncer: Program, store: string): Promise<Image> {
  const layer = await buildLayer({ ...(await installed({ pgbouncer })), ...accountFiles(account) }, store);
  return imageOf([base, layer], { Cmd: ["pgbouncer"], Env: [`PATH=${systemPath}`], User: `${account.id}` });
}

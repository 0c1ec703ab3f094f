/** The images that are built when a node first pulls them, so that no cluster waits for one that it does not use. */
import { run } from "../../control-plane/run.ts";
import { findProgram } from "../../control-plane/toolchain.ts";
import { buildPgbouncerImage } from "../../image/pgbouncer-image.ts";
import { messageOf } from "../../kube/errors.ts";
import type { Home } from "../home.ts";
import { log } from "../keep-running.ts";
import { supervisorPath } from "../launch.ts";
import { baseLayer, layerStore, postgresImage } from "./built-in.ts";
import { pgbouncerName, postgresVersionOf, shelfNameOf } from "./names.ts";
import { readShelf, shelve } from "./shelf.ts";

/** Puts the image of that name on the shelf. */
type Builder = (name: string) => Promise<void>;

/** The registry's `provide`. Builds take turns, since each rewrites the shelf's index. */
export function imageProvider(home: Home, build: Builder | undefined): (image: string) => Promise<string | undefined> {
  let lastTurn: Promise<unknown> = Promise.resolve();
  const isShelved = async (name: string) => (await readShelf(home)).some(({ names }) => names.includes(name));
  return async (image) => {
    const name = shelfNameOf(image);
    if (!name || !build || (await isShelved(name))) return name;
    const turn = lastTurn.then(async () => (await isShelved(name)) || build(name));
    lastTurn = Promise.allSettled([turn]);
    await turn;
    return name;
  };
}

/** The supervisor has no way out, so the toolchain runs in the host's network, with the user's proxy in `env`. */
export function builderOnHost(home: Home, env: NodeJS.ProcessEnv): Builder {
  return async (name) => {
    log(`building ${name}`);
    const command = [process.execPath, supervisorPath(), "image", home.root, name];
    try {
      await run((await findProgram("nsenter")).path, ["--net=/proc/1/ns/net", ...command], { env, name: "its build" });
    } catch (error) {
      log(`${name}: ${messageOf(error)}`);
      throw error;
    }
  };
}

export async function shelveOnDemand(home: Home, name: string): Promise<void> {
  const [base, version] = [await baseLayer({}), postgresVersionOf(name)];
  if (version) return shelve(home, [await postgresImage(version, base, {})]);
  const image = await buildPgbouncerImage(base, await findProgram("pgbouncer"), layerStore());
  await shelve(home, [{ names: [pgbouncerName], image }]);
}

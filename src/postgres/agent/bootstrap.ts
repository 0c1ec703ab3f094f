import { rm } from "node:fs/promises";
import type { Client } from "../../kube/client.ts";
import { messageOf } from "../../kube/errors.ts";
import type { AgentEnvironment } from "../agent-environment.ts";
import type { Settings } from "../protocol/settings.ts";
import { copyExternal } from "./external-copy.ts";
import { type Keywords, keywordsFor } from "./external-server.ts";
import { importApplication, importMonolith } from "./import.ts";
import { runInitdb } from "./initdb.ts";
import { populate, readScripts } from "./populate.ts";
import { forgetOrigin, withPrivateServer } from "./private-server.ts";
import { run } from "./programs.ts";
import { keyReader } from "./read-key.ts";
import type { NewData } from "./volume.ts";

/** Makes a Cluster's first data: new, imported or copied. The copy of a replica cluster stays as its source has it. */
export async function bootstrap(
  env: AgentEnvironment,
  client: Client,
  target: NewData,
  { initdb, source, tuning, isReplica }: Settings & { readonly isReplica?: boolean },
  signal: AbortSignal,
): Promise<void> {
  const read = keyReader(client, env.pod.namespace, signal);
  const [scripts, imported] = [await readScripts(initdb, read), initdb.import];
  async function withSource(what: string, use: (server: Keywords) => Promise<void>): Promise<void> {
    const secrets = `${env.runFolder}/source`;
    try {
      if (source) await use(await keywordsFor(source, secrets, read));
    } catch (error) {
      throw new Error(`cannot ${what} the external cluster ${source?.name}: ${messageOf(error)}`);
    } finally {
      await rm(secrets, { recursive: true, force: true });
    }
  }

  if (source && !imported) await withSource("copy", (server) => copyExternal(server, target, signal));
  else await runInitdb(initdb, target, signal);
  await forgetOrigin(target.folder);
  const staged = { ...env, dataFolder: target.folder };
  async function fill(): Promise<void> {
    if (imported?.type === "monolith")
      await withSource("import", (from) => importMonolith(staged, imported, from, signal));
    await populate(staged, initdb, scripts);
    if (imported?.type !== "microservice") return;
    await withSource("import", (from) => importApplication(staged, imported, initdb, from, signal));
  }
  if (!isReplica) await withPrivateServer(staged, tuning, {}, signal, fill);
  await run("initdb", ["--sync-only", `--pgdata=${target.folder}`], signal);
}

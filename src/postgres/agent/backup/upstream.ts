import type { AgentEnvironment } from "../../agent-environment.ts";
import type { Upstream } from "../../backup/contract.ts";
import type { Following } from "../configuration.ts";
import { keywordsFor } from "../external-server.ts";
import { connectionString } from "../quote.ts";
import type { ReadKey } from "../read-key.ts";

const renewMs = 20_000;

/** Turns a replica cluster's source into PostgreSQL's settings, and keeps the files of its keys fresh. */
export function follower(env: AgentEnvironment, read: ReadKey): (upstream: Upstream | undefined) => Promise<Following> {
  let last: { readonly asked: string; readonly at: number; readonly following: Following } | undefined;
  return async (upstream) => {
    // Before its promotion it takes what is left, and without delay.
    if (!upstream) return { ...last?.following, delayMs: undefined };
    const [asked, at] = [JSON.stringify(upstream), performance.now()];
    if (last?.asked === asked && at - last.at < renewMs) return last.following;
    const { server, store, delayMs } = upstream;
    const keywords = server && (await keywordsFor(server, `${env.runFolder}/upstream`, read));
    const connection = keywords && connectionString({ application_name: env.pod.name, ...keywords });
    last = { asked, at, following: { connection, restores: store !== undefined, delayMs } };
    return last.following;
  };
}

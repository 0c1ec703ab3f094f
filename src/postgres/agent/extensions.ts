import { extensionsTurnedOnBy } from "../../kinds/cluster-parameters.ts";
import { messageOf } from "../../kube/errors.ts";
import type { AgentEnvironment } from "../agent-environment.ts";
import type { Tuning } from "../protocol/settings.ts";
import { warner } from "./log.ts";
import { identifier } from "./quote.ts";
import { withSession } from "./session.ts";

const retryMs = 10_000;

/**
 * Gives a function for a primary to call as often as it likes. In the background, it creates in every database the
 * extensions that the parameters turn on. It drops none, since the user's own objects may depend on them.
 */
export function extensionKeeper(env: AgentEnvironment): (tuning: Tuning) => void {
  const warn = warner();
  let done = "";
  let notBefore = 0;
  return ({ parameters }) => {
    const wanted = extensionsTurnedOnBy(parameters).filter((name) => name !== "auto_explain");
    if (wanted.join() === done || performance.now() < notBefore) return;
    notBefore = Number.POSITIVE_INFINITY;
    createEverywhere(env, wanted).then(
      () => {
        [done, notBefore] = [wanted.join(), 0];
      },
      (error: unknown) => {
        notBefore = performance.now() + retryMs;
        warn(`cannot create the extensions ${wanted.join(", ")}: ${messageOf(error)}`);
      },
    );
  };
}

async function createEverywhere(env: AgentEnvironment, extensions: readonly string[]): Promise<void> {
  if (extensions.length === 0) return;
  const sql = "SELECT datname FROM pg_database WHERE datallowconn AND datconnlimit <> -2";
  const { rows } = await withSession(env, {}, (session) => session.query<{ datname: string }>(sql));
  for (const { datname } of rows) {
    await withSession(env, { database: datname }, async (session) => {
      for (const name of extensions)
        await session.query(`CREATE EXTENSION IF NOT EXISTS ${identifier(name)} SCHEMA public`);
    });
  }
}

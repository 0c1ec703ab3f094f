import { readFile } from "node:fs/promises";
import { setTimeout as sleep } from "node:timers/promises";
import type { Client } from "../../kube/client.ts";
import { messageOf } from "../../kube/errors.ts";
import { credentialFiles } from "../agent-environment.ts";
import { MetricsEndpoint } from "../metrics/endpoint.ts";
import { Exporter } from "../metrics/exporter.ts";
import type { Means } from "./actions.ts";
import { extensionKeeper } from "./extensions.ts";
import { warner } from "./log.ts";
import { populate } from "./populate.ts";
import { makeServiceRoles } from "./service-roles.ts";
import { withSession } from "./session.ts";

/** Serves the metrics, and keeps the roles that they and Poolers log in as. No failover ever waits for it. */
export async function keepSideDuties(
  { env, store, instance }: Pick<Means, "env" | "store" | "instance">,
  client: Client,
): Promise<never> {
  const exporter = new Exporter(env, client);
  const endpoint = new MetricsEndpoint(env.metricsPort, env.listenHost, () => exporter.collect(store.current));
  const warn = { metrics: warner(), roles: warner() };
  const keepExtensions = extensionKeeper(env);
  let rolesEpoch: number | undefined;

  async function serveMetrics(): Promise<void> {
    if (!store.current.settings.monitoring?.tls) return endpoint.serve(undefined);
    const read = (file: string): Promise<string> => readFile(`${env.runFolder}/${file}`, "utf8");
    await endpoint.serve({ cert: await read(credentialFiles.serverCert), key: await read(credentialFiles.serverKey) });
  }

  async function keepRoles(): Promise<void> {
    const { running } = instance;
    const epoch = running?.stance.admitsClients && !running.postmaster.askedToStop ? running.writableEpoch : undefined;
    if (epoch === undefined || epoch === rolesEpoch) return;
    // A replica cluster could not be given the application's role and database when it was made.
    const { record, settings } = store.current;
    const sql = "SELECT FROM pg_roles WHERE rolname = $1";
    const owners =
      record.replica === false &&
      (await withSession(env, {}, (session) => session.query(sql, [settings.initdb.owner])));
    if (owners && owners.rowCount === 0) await populate(env, settings.initdb);
    await makeServiceRoles(env);
    rolesEpoch = epoch;
  }

  for (;;) {
    await serveMetrics().catch((error: unknown) => warn.metrics(`cannot serve its metrics: ${messageOf(error)}`));
    await keepRoles().catch((error: unknown) => warn.roles(`cannot make the cnpg_ roles: ${messageOf(error)}`));
    const { running } = instance;
    if (running && running.writableEpoch === rolesEpoch && rolesEpoch && !running.needsRestart)
      keepExtensions(running.tuning);
    await sleep(500);
  }
}

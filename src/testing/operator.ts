import type { Client } from "../kube/client.ts";
import { Deployment } from "../kube/generated/apps.ts";
import { isKind } from "../kube/kind.ts";
import { untilAdmitting } from "../sdk/admission/configuration.ts";
import type { Operator } from "../sdk/controller.ts";
import { install } from "../sdk/install.ts";
import type { Logger } from "../sdk/log.ts";
import { manifests } from "../sdk/manifests.ts";
import { run } from "../sdk/run.ts";

export interface RunningOperator {
  /** Rejects if the operator had failed. */
  stop(): Promise<void>;
}

export interface OperatorStart {
  /** An administrator. */
  readonly client: Client;
  /** Whom the operator runs as. The default is `client`. */
  readonly as?: Client;
  readonly log?: Logger;
}

/**
 * Installs an operator in a test's control plane, less its Deployment, and runs it in this process. Resolves once the
 * API server calls its webhooks.
 */
export async function startOperator(
  operator: Operator,
  { client, as = client, log }: OperatorStart,
): Promise<RunningOperator> {
  const objects = manifests(operator, { namespace: as.namespace, image: "unused" });
  await install(
    client,
    objects.filter((object) => !isKind(object, Deployment)),
  );
  const stopping = new AbortController();
  const running = run(operator, { client: as, log, signal: stopping.signal, webhooks: { host: "127.0.0.1", port: 0 } });
  async function stop(): Promise<void> {
    stopping.abort();
    await running;
  }
  await Promise.race([running, untilAdmitting(client, objects)]).catch(async (error: unknown) => {
    await stop();
    throw error;
  });
  return { stop };
}

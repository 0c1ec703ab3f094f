import { clusterNames } from "../../kinds/cluster-names.ts";
import type { Client } from "../../kube/client.ts";
import { messageOf } from "../../kube/errors.ts";
import { Secret } from "../../kube/generated/core.ts";
import { type Tls, tlsIn } from "../access/declaration.ts";
import { type AgentEnvironment, credentialFiles } from "../agent-environment.ts";
import { digestOf } from "../controller/digest.ts";
import { followSecret } from "./declared/follow-secret.ts";
import { Steward } from "./declared/steward.ts";
import { replaceFile } from "./files.ts";
import { log } from "./log.ts";
import type { Publisher } from "./publisher.ts";

/** Follows the Secret in which the operator declares certificates, roles and databases, and reports on them. */
export class Credentials {
  /** Keeps the roles and databases while this instance serves. */
  readonly steward: Steward;
  /** The certificates that are in use. */
  tls: Tls;
  readonly #env: AgentEnvironment;
  readonly #publisher: Publisher;
  #digest: string;
  #wanted: Tls | undefined;

  private constructor(client: Client, env: AgentEnvironment, publisher: Publisher, tls: Tls) {
    [this.#env, this.#publisher, this.tls, this.#digest] = [env, publisher, tls, digestOf(tls)];
    this.steward = new Steward(client, env, () => this.#publish());
  }

  static async open(
    client: Client,
    env: AgentEnvironment,
    publisher: Publisher,
    wake: () => void,
  ): Promise<Credentials> {
    const key = { namespace: env.pod.namespace, name: clusterNames(env.cluster).agent };
    const secret = await client.get(Secret, key, { timeoutMs: 3000 }).catch((error: unknown) => {
      throw new Error(`cannot read the Secret ${key.name}: ${messageOf(error)}`);
    });
    if (!secret) throw new Error(`the operator has yet to make the Secret ${key.name}`);
    const credentials = new Credentials(client, env, publisher, tlsIn(secret));
    await writeFiles(env, credentials.tls);
    credentials.#publish();
    void followSecret(client, key, new AbortController().signal, (changed) => {
      credentials.steward.wake();
      credentials.#wanted = tlsIn(changed);
      wake();
    });
    return credentials;
  }

  /** If the certificates have changed, writes them and calls `reload`. The operator waits to hear that this is done. */
  async renew(reload: (tls: Tls) => Promise<void>): Promise<void> {
    const tls = this.#wanted;
    if (tls && digestOf(tls) !== this.#digest) {
      await writeFiles(this.#env, tls);
      await reload(tls);
      log("info", "it has taken up new certificates");
      [this.tls, this.#digest] = [tls, digestOf(tls)];
      this.#publish();
    }
    if (this.#wanted === tls) this.#wanted = undefined;
  }

  #publish(): void {
    this.#publisher.reportAccess({ version: 1, tls: this.#digest, ...this.steward.answers });
  }
}

async function writeFiles({ runFolder }: AgentEnvironment, tls: Tls): Promise<void> {
  await replaceFile(`${runFolder}/${credentialFiles.ca}`, tls.serverCa);
  for (const file of ["clientCa", "serverCert", "serverKey", "clientCert", "clientKey"] as const) {
    await replaceFile(`${runFolder}/${credentialFiles[file]}`, tls[file]);
  }
}

import { clusterNames } from "../../../kinds/cluster-names.ts";
import type { Client } from "../../../kube/client.ts";
import { messageOf } from "../../../kube/errors.ts";
import { ConfigMap } from "../../../kube/generated/core.ts";
import { watch } from "../../../kube/watch.ts";
import { warner } from "../../agent/log.ts";
import { type Authority, parseAuthority } from "../../protocol/authority.ts";
import { type PoolerSettings, parsePoolerSettings, poolerNames, refusalAnnotation } from "../contract.ts";
import type { PoolerEnvironment } from "./environment.ts";

/** What a Pooler's agent follows: its settings, and its Cluster's record. Each stays as last seen. */
export class Orders {
  settings: PoolerSettings | undefined;
  record: Authority | undefined;
  #refusal: string | undefined;
  readonly #client: Client;
  readonly #key: { readonly namespace: string; readonly name: string };

  constructor(client: Client, env: PoolerEnvironment, onChange: () => void) {
    this.#client = client;
    this.#key = { namespace: env.namespace, name: poolerNames(env.pooler).settings };
    void this.#follow(this.#key.name, ({ data, metadata }) => {
      this.#refusal = metadata.annotations?.[refusalAnnotation];
      this.settings = parsePoolerSettings(data?.settings);
      onChange();
    });
    void this.#follow(clusterNames(env.cluster).authority, ({ data }) => {
      this.record = parseAuthority(data?.authority);
      onChange();
    });
  }

  /** A pod of a newer image may accept what an earlier pod has refused, and then takes that back. */
  async answer({ digest }: PoolerSettings, fault: string | undefined): Promise<void> {
    if (!fault && !this.#refusal?.startsWith(digest)) return;
    const annotations = { [refusalAnnotation]: fault ? `${digest} ${fault}` : null };
    await this.#client.patch(ConfigMap, this.#key, { metadata: { annotations } }, { timeoutMs: 2000 });
  }

  async #follow(name: string, accept: (object: ConfigMap) => void): Promise<void> {
    const warn = warner();
    const { signal } = new AbortController();
    const options = { namespace: this.#key.namespace, fieldSelector: `metadata.name=${name}`, signal };
    for await (const event of watch(this.#client, ConfigMap, options)) {
      try {
        if (event.type === "failed") throw event.error;
        const objects = event.type === "listed" ? event.objects : event.type === "changed" ? [event.object] : [];
        objects.forEach(accept);
      } catch (error) {
        warn(`cannot follow the ConfigMap ${name}: ${messageOf(error)}`);
      }
    }
  }
}

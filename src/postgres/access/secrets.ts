import type { Cluster } from "../../kinds/cluster.ts";
import { clusterLabels } from "../../kinds/cluster-names.ts";
import { Secret } from "../../kube/generated/core.ts";
import { controllerOf } from "../../kube/kind.ts";
import { type Context, type KubeObject, only, type Stored } from "../../sdk/index.ts";
import { metadataFor } from "../controller/objects.ts";
import { dataOf } from "./declaration.ts";

/** CloudNativePG's mark on a Secret whose changes count at once. Generated Secrets carry it too. */
const reloadLabel = "cnpg.io/reload";

/** Only marked Secrets are cached, so the operator's memory does not grow with the cluster's other work. */
export const WatchedSecret = only(Secret, {
  selector: { matchExpressions: [{ key: reloadLabel, operator: "Exists" }] },
  verbs: ["create", "patch", "delete"],
});

type SecretContext = Pick<Context<never, never, typeof Secret>, "get" | "fetch" | "create" | "patch" | "remove">;

export interface SecretContent {
  readonly type: string;
  readonly fields: Readonly<Record<string, string>>;
  /** For a Secret that exists. */
  readonly annotations?: Readonly<Record<string, string>>;
}

/** The Secrets that one reconcile reads, and those that it keeps for `owner`. */
export class Secrets {
  readonly #context: SecretContext;
  readonly #owner: Stored<KubeObject>;
  readonly #cluster: Cluster;
  readonly #found = new Map<string, Stored<Secret> | undefined>();
  #unwatched = 0;

  constructor(context: SecretContext, cluster: Cluster, owner: Stored<KubeObject>) {
    [this.#context, this.#cluster, this.#owner] = [context, cluster, owner];
  }

  /** Reads come first, so that a failure of the API server is never taken for a fault in a Secret. */
  async load(names: readonly string[]): Promise<void> {
    for (const name of new Set(names)) {
      const cached = this.#context.get(Secret, name);
      if (!cached) this.#unwatched++;
      this.#found.set(name, cached ?? (await this.#context.fetch(Secret, name)));
    }
  }

  /** When to look again at those that no watch covers. It keeps a Cluster to a read a second. */
  get lookAgainMs(): number {
    return this.#unwatched === 0 ? Infinity : 1000 * Math.max(10, this.#unwatched);
  }

  get(name: string): Stored<Secret> | undefined {
    return this.#found.get(name);
  }

  /** Refuses a Secret that is somebody else's. */
  own(name: string): Stored<Secret> | undefined {
    const secret = this.get(name);
    if (!secret || this.#owns(secret)) return secret;
    throw new Error(`Secret ${name} exists and was not made for this ${this.#owner.kind}; it is left untouched`);
  }

  /** Writes only a difference, and by compare-and-swap, so it cannot undo a password that was changed a moment ago. */
  async keep(name: string, { type, fields, annotations }: SecretContent): Promise<Stored<Secret>> {
    const [data, existing] = [dataOf(fields), this.own(name)];
    const marks = {
      labels: { [reloadLabel]: "true", [clusterLabels.cluster]: this.#cluster.metadata.name },
      annotations,
    };
    const holds = (wanted: object = {}, held: Readonly<Record<string, string>> = {}): boolean =>
      Object.entries(wanted).every(([key, value]) => held[key] === value);
    const marked = holds(marks.labels, existing?.metadata.labels) && holds(annotations, existing?.metadata.annotations);
    if (existing && marked && holds(data, existing.data)) return existing;
    const metadata = metadataFor(this.#cluster, name, marks.labels);
    const secret = await (existing
      ? this.#context.patch(Secret, existing, { metadata: marks, data })
      : this.#context.create(Secret, { metadata, type, data }));
    this.#found.set(name, secret);
    return secret;
  }

  async discard(name: string): Promise<void> {
    const secret = this.#context.get(Secret, name);
    if (secret && this.#owns(secret)) await this.#context.remove(Secret, secret);
  }

  #owns({ metadata }: Secret): boolean {
    return controllerOf(metadata)?.uid === this.#owner.metadata.uid;
  }
}

import type { Cluster } from "./cluster.ts";

export interface Application {
  readonly database: string;
  readonly owner: string;
  /** The user's own Secret with the owner's password. Without one, `X-app` is generated. */
  readonly secret: { readonly name: string } | undefined;
}

/** The application's database, however the Cluster is bootstrapped. */
export function applicationOf({ spec: { bootstrap } }: Pick<Cluster, "spec">): Application {
  const { database, owner = database, secret } = bootstrap.initdb;
  return { database, owner, secret };
}

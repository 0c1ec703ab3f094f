import type { Cluster } from "../../kinds/cluster.ts";
import { secretsOfServer } from "../../kinds/cluster-bootstrap.ts";
import { clusterNames } from "../../kinds/cluster-names.ts";
import { Role, RoleBinding } from "../../kube/generated/rbac.ts";
import type { Context, Stored } from "../../sdk/index.ts";
import { isOwnedBy } from "../controller/kinds.ts";
import { metadataFor } from "../controller/objects.ts";
import type { Orders } from "./declaration.ts";

/** Lets the agents read their declaration and the Secrets that it sends them to: no CA's key, no other password. */
export async function grantSecrets(
  cluster: Stored<Cluster>,
  { roles, replication = [] }: Orders,
  { get, apply }: Pick<Context<never, never, typeof Role | typeof RoleBinding>, "get" | "apply">,
): Promise<void> {
  // It exists only once the ServiceAccount is known to be this Cluster's.
  const agents = get(RoleBinding, cluster.metadata.name);
  if (!agents || !isOwnedBy(cluster, agents)) return;
  // No Cluster has a dot in its name, so this is never another's Role.
  const metadata = metadataFor(cluster, `${cluster.metadata.name}.secrets`);
  const passwords = roles.flatMap(({ password }) => (password?.from === "secret" ? [password.secret] : []));
  const publishers = replication.flatMap(({ server }) => secretsOfServer(server ?? {}));
  const resourceNames = [clusterNames(cluster.metadata.name).agent, ...passwords, ...new Set(publishers)];
  const rule = { apiGroups: [""], resources: ["secrets"], resourceNames, verbs: ["get", "list", "watch"] };
  await apply(Role, { metadata, rules: [rule] });
  await apply(RoleBinding, {
    metadata,
    roleRef: { ...agents.roleRef, name: metadata.name },
    subjects: agents.subjects,
  });
}

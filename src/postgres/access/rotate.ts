import { setTimeout as sleep } from "node:timers/promises";
import { clusterNames } from "../../kinds/cluster-names.ts";
import type { Client } from "../../kube/client.ts";
import { Pod, Secret } from "../../kube/generated/core.ts";
import { controllerOf, type ObjectKey } from "../../kube/kind.ts";
import { readOverview } from "../overview.ts";
import { nameOf } from "../protocol/authority.ts";
import { dataOf } from "./declaration.ts";
import { loginFields, newPassword, ownerLogin, rotatedAtAnnotation, superuserLogin } from "./logins.ts";
import { accessReportOf, declaredOrders } from "./reports.ts";

export interface RotationOptions {
  /** The superuser's password, instead of the owner's. */
  readonly superuser: boolean;
  readonly timeoutMs: number;
  readonly tell: (progress: string) => void;
}

/**
 * Puts a new password in a generated Secret, and waits until the server has it. That is one write, which the primary's
 * agent follows by itself, so neither this command nor the operator has to live to see it through.
 */
export async function rotatePassword(client: Client, key: ObjectKey, options: RotationOptions): Promise<void> {
  const deadline = performance.now() + options.timeoutMs;
  const { cluster } = await readOverview(client, key);
  const { name, namespace, uid } = cluster.metadata;
  const login = options.superuser ? superuserLogin(cluster) : ownerLogin(cluster);
  if (!login) throw new Error(`Cluster ${name} has no superuser password; set enableSuperuserAccess first`);
  const { role, secret: source } = login;
  if (!login.generated) throw new Error(`the Secret ${source} is yours; change its password, and the server follows`);
  const read = (secret: string) => client.get(Secret, { namespace, name: secret });
  async function standingOrder(): Promise<string | undefined> {
    const order = declaredOrders(await read(clusterNames(name).agent))?.roles.find((one) => one.name === role);
    if (order?.password?.from === "secret" && order.password.secret === source) return order.digest;
    if (order?.attributes) throw new Error(`the role ${role} is declared with another password than that in ${source}`);
    return undefined;
  }

  const [digest, secret] = await Promise.all([standingOrder(), read(source)]);
  if (!digest || !secret || controllerOf(secret.metadata)?.uid !== uid) {
    throw new Error(`the Secret ${source} is not yet in use by Cluster ${name}; see its status`);
  }
  const metadata = { uid: secret.metadata.uid, annotations: { [rotatedAtAnnotation]: new Date().toISOString() } };
  await client.patch(Secret, secret.metadata, { metadata, data: dataOf(loginFields(cluster, login, newPassword())) });
  options.tell(`the Secret ${source} has a new password for ${role}`);

  let why = "the primary has not answered";
  for (; performance.now() < deadline; await sleep(250)) {
    const { record } = await readOverview(client, key);
    const primary = await client.get(Pod, { namespace, name: nameOf(record, record.primary) });
    const outcome = accessReportOf(primary)?.outcomes[(await standingOrder()) ?? ""];
    const version = (await read(source))?.metadata.resourceVersion;
    if (version && outcome?.secretVersion === version) return options.tell("the server has taken it up");
    why = outcome?.faults?.[0]?.message ?? why;
  }
  throw new Error(`the server has yet to take up the password in ${source}, and will when it can: ${why}`);
}

/** With simulated nodes no container runs, so each of Amarre's Deployments becomes a process of this host. */
import { basename, join } from "node:path";
import { writePrivate } from "../control-plane/credentials.ts";
import type { ControlPlane } from "../control-plane/servers.ts";
import { packagePath } from "../image/package-root.ts";
import type { Client } from "../kube/client.ts";
import type { Deployment } from "../kube/generated/apps.ts";
import { Lease } from "../kube/generated/coordination.ts";
import { type EnvVar, Secret, ServiceAccount } from "../kube/generated/core.ts";
import type { Home } from "./home.ts";
import { keepChild } from "./keep-running.ts";
import { isSince } from "./node/registration.ts";

const tokenSeconds = 10 * 365 * 86_400;

/** Runs a Deployment's bundle under its ServiceAccount, and resolves once it leads. */
export async function runOnHost(
  deployment: Deployment,
  home: Home,
  plane: ControlPlane,
  client: Client,
): Promise<void> {
  const { name, namespace = "default" } = deployment.metadata;
  const { serviceAccountName = "default", containers = [] } = deployment.spec?.template.spec ?? {};
  const { command = [], env = [] } = containers[0] ?? {};
  const nodeAt = command.findIndex((word) => basename(word) === "node");
  const [bundle, ...nodeFlags] = command.slice(nodeAt + 1).reverse();
  if (nodeAt < 0 || !bundle) throw new Error(`Deployment ${name} does not run one of Amarre's bundles`);

  const kubeconfig = join(home.controlPlane, "pki", `${name}.kubeconfig`);
  const token = await requestToken(client, namespace, serviceAccountName);
  await writePrivate(kubeconfig, tokenKubeconfig(plane, namespace, token));
  const variables = await Promise.all(env.map(async (each) => [each.name, await resolve(each, namespace, client)]));
  const startedMs = Date.now();
  const operator = await keepChild({
    name,
    program: { path: process.execPath, libraryPath: [] },
    args: [...nodeFlags.reverse(), packagePath("dist", "app", basename(bundle))],
    // A metrics port would be open on all of the host's addresses. One identity lets a restart lead again at once.
    env: {
      ...Object.fromEntries(variables),
      METRICS_PORT: undefined,
      WEBHOOK_HOST: "127.0.0.1",
      WEBHOOK_PORT: "0",
      POD_UID: "host",
      KUBECONFIG: kubeconfig,
    },
    logFile: join(home.logs, `${name}.log`),
  });
  const leads = async () => isSince((await client.get(Lease, { name, namespace }))?.spec?.renewTime, startedMs);
  await operator.waitUntil("leading", leads);
}

async function requestToken(client: Client, namespace: string, name: string): Promise<string> {
  const path = client.pathOf(ServiceAccount, { name, namespace }, "token");
  const body = { spec: { expirationSeconds: tokenSeconds } };
  return (await client.request<{ status: { token: string } }>({ method: "POST", path, body })).status.token;
}

function tokenKubeconfig({ url, authority }: ControlPlane, namespace: string, token: string): string {
  const name = "amarre";
  return JSON.stringify({
    clusters: [{ name, cluster: { server: url, "certificate-authority-data": btoa(authority.cert) } }],
    users: [{ name, user: { token } }],
    contexts: [{ name, context: { cluster: name, user: name, namespace } }],
    "current-context": name,
  });
}

async function resolve({ value, valueFrom }: EnvVar, namespace: string, client: Client): Promise<string | undefined> {
  if (valueFrom?.fieldRef?.fieldPath === "metadata.namespace") return namespace;
  if (!valueFrom?.secretKeyRef) return value;
  const { name = "", key } = valueFrom.secretKeyRef;
  const encoded = (await client.get(Secret, { name, namespace }))?.data?.[key];
  return encoded && Buffer.from(encoded, "base64").toString();
}

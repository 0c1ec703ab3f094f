import { readFile } from "node:fs/promises";
import { isIPv6 } from "node:net";
import { join } from "node:path";

/** Who we are to the API server. Certificates and keys are PEM text. */
export interface Identity {
  readonly token?: string;
  readonly cert?: string;
  readonly key?: string;
}

export interface Credentials {
  current(): Promise<Identity>;
  /** Called after a 401, so that the next `current()` asks the source again. */
  forget(): void;
}

export interface Connection {
  readonly server: string;
  readonly namespace: string;
  readonly credentials: Credentials;
  readonly ca?: string;
  readonly serverName?: string;
  readonly insecure?: boolean;
  readonly proxyUrl?: string;
  readonly headers?: Readonly<Record<string, string | string[]>>;
}

export interface ExpiringIdentity extends Identity {
  readonly expiresAtMs?: number;
}

/** Keeps an identity until it expires or is refused. Callers at the same moment share one load. */
export function cachedCredentials(load: () => Promise<ExpiringIdentity>): Credentials {
  let held: ExpiringIdentity | undefined;
  let loading: Promise<ExpiringIdentity> | undefined;
  return {
    async current() {
      if (held && Date.now() < (held.expiresAtMs ?? Number.POSITIVE_INFINITY)) return held;
      loading ??= load().finally(() => {
        loading = undefined;
      });
      held = await loading;
      return held;
    },
    forget() {
      held = undefined;
    },
  };
}

/** The kubelet replaces a projected token long before it expires, so a minute-old copy is always valid. */
export async function tokenFromFile(path: string): Promise<ExpiringIdentity> {
  return { token: (await readFile(path, "utf8")).trim(), expiresAtMs: Date.now() + 60_000 };
}

/** The connection that Kubernetes gives a pod, or undefined outside one. */
export async function inClusterConnection(
  env: NodeJS.ProcessEnv = process.env,
  directory = "/var/run/secrets/kubernetes.io/serviceaccount",
): Promise<Connection | undefined> {
  const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port } = env;
  if (!host || !port) return undefined;
  return {
    server: `https://${isIPv6(host) ? `[${host}]` : host}:${port}`,
    ca: await readFile(join(directory, "ca.crt"), "utf8"),
    namespace: (await readFile(join(directory, "namespace"), "utf8")).trim(),
    credentials: cachedCredentials(() => tokenFromFile(join(directory, "token"))),
  };
}

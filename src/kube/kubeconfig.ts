import { readFile } from "node:fs/promises";
import { homedir } from "node:os";
import { delimiter, dirname, join, resolve } from "node:path";
import { parse } from "yaml";
import { z } from "zod";
import { type Connection, cachedCredentials, type ExpiringIdentity, tokenFromFile } from "./connection.ts";
import { codeOf, messageOf } from "./errors.ts";
import { ExecPlugin, runExecPlugin } from "./exec-plugin.ts";
import { proxyFromEnvironment } from "./proxy.ts";

export interface KubeconfigChoice {
  /** The default is the files in `KUBECONFIG`, merged, or else `~/.kube/config`. */
  readonly kubeconfig?: string;
  readonly context?: string;
}

const text = z.string().nullish();
const Cluster = z.object({
  server: text,
  "certificate-authority": text,
  "certificate-authority-data": text,
  "insecure-skip-tls-verify": z.boolean().nullish(),
  "tls-server-name": text,
  "proxy-url": text,
  extensions: z.array(z.object({ name: z.string(), extension: z.unknown() })).nullish(),
});
const User = z.object({
  token: text,
  tokenFile: text,
  "client-certificate": text,
  "client-certificate-data": text,
  "client-key": text,
  "client-key-data": text,
  exec: ExecPlugin.nullish(),
  as: text,
  "as-uid": text,
  "as-groups": z.array(z.string()).nullish(),
  username: text,
  "auth-provider": z.unknown().optional(),
});
const Context = z.object({ cluster: z.string(), user: text, namespace: text });
const File = z.object({
  "current-context": text,
  clusters: z.array(z.object({ name: z.string(), cluster: Cluster })).nullish(),
  users: z.array(z.object({ name: z.string(), user: User.nullish() })).nullish(),
  contexts: z.array(z.object({ name: z.string(), context: Context })).nullish(),
});
type File = z.infer<typeof File> & { readonly path: string };

async function readKubeconfig(path: string, required: boolean): Promise<File[]> {
  try {
    const parsed = File.safeParse(parse(await readFile(path, "utf8"), { version: "1.1" }) ?? {});
    if (parsed.success) return [{ ...parsed.data, path }];
    throw new Error(parsed.error.issues.map((issue) => `${issue.path.join(".")}: ${issue.message}`).join("; "));
  } catch (error) {
    if (codeOf(error) === "ENOENT" && !required) return [];
    // The YAML parser's further lines quote the file, which holds secrets.
    throw new Error(`kubeconfig ${path}: ${messageOf(error).split("\n")[0]}`);
  }
}

interface Origin {
  readonly directory: string;
  /** How an error about the entry begins. */
  readonly where: string;
}

/** As in kubectl, the first file that names an entry wins, and paths in it are relative to that file. */
function find<Entry extends { name: string }>(
  files: readonly File[],
  what: string,
  name: string,
  entries: (file: File) => readonly Entry[] | null | undefined,
): Entry & Origin {
  for (const file of files) {
    const entry = entries(file)?.find((candidate) => candidate.name === name);
    if (entry) return { ...entry, directory: dirname(file.path), where: `kubeconfig ${file.path}: ${what} "${name}"` };
  }
  throw new Error(`kubeconfig ${files.map((file) => file.path).join(", ")}: there is no ${what} "${name}"`);
}

async function pem(
  { directory, where }: Origin,
  data?: string | null,
  path?: string | null,
): Promise<string | undefined> {
  if (data) return Buffer.from(data, "base64").toString();
  return path ? readFile(resolve(directory, path), "utf8").catch(blame(where)) : undefined;
}

function blame(where: string): (error: unknown) => never {
  return (error) => {
    throw new Error(`${where}: ${messageOf(error)}`);
  };
}

function isUrl(text: string, protocols: RegExp): boolean {
  return URL.canParse(text) && protocols.test(new URL(text).protocol);
}

/** The connection of the chosen context, or undefined when there is no kubeconfig at all. */
export async function kubeconfigConnection(
  choice: KubeconfigChoice = {},
  env: NodeJS.ProcessEnv = process.env,
): Promise<Connection | undefined> {
  const listed = env.KUBECONFIG?.split(delimiter).filter(Boolean) ?? [];
  const defaults = listed.length > 0 ? listed : [join(homedir(), ".kube", "config")];
  const paths = choice.kubeconfig ? [choice.kubeconfig] : defaults;
  const files = (await Promise.all(paths.map((path) => readKubeconfig(path, Boolean(choice.kubeconfig))))).flat();
  if (files.length === 0) return undefined;
  const name = choice.context || files.find((file) => file["current-context"])?.["current-context"];
  if (!name) throw new Error(`kubeconfig ${paths.join(", ")}: there is no current context; choose one with --context`);

  const { context } = find(files, "context", name, (file) => file.contexts);
  const { cluster, ...origin } = find(files, "cluster", context.cluster, (file) => file.clusters);
  const server = cluster.server?.includes("://") ? cluster.server : `https://${cluster.server ?? ""}`;
  if (!isUrl(server, /^https?:$/)) throw new Error(`${origin.where}: server must be a URL such as https://HOST:6443`);
  const proxyUrl = cluster["proxy-url"] || proxyFromEnvironment(server, env);
  if (proxyUrl && !isUrl(proxyUrl, /^(https?|socks5h?):$/)) {
    const source = cluster["proxy-url"] ? `${origin.where}: proxy-url` : "the proxy in the environment";
    throw new Error(`${source} must be an http, https or socks5 URL`);
  }
  const account = context.user ? find(files, "user", context.user, (file) => file.users) : undefined;
  const [user, home] = [account?.user ?? {}, account ?? origin];
  for (const field of ["auth-provider", "username"] as const) {
    if (user[field]) throw new Error(`${home.where}: ${field} is not supported; use an exec plugin`);
  }
  const ca = await pem(origin, cluster["certificate-authority-data"], cluster["certificate-authority"]);

  async function identity(): Promise<ExpiringIdentity> {
    // As in kubectl, credentials never travel in the clear.
    if (new URL(server).protocol === "http:") return {};
    const cert = await pem(home, user["client-certificate-data"], user["client-certificate"]);
    const key = await pem(home, user["client-key-data"], user["client-key"]);
    if (user.tokenFile) {
      return { cert, key, ...(await tokenFromFile(resolve(home.directory, user.tokenFile)).catch(blame(home.where))) };
    }
    if (user.token || cert || !user.exec) return { cert, key, token: user.token ?? undefined };
    return runExecPlugin(user.exec, home.directory, env, {
      server: cluster.server,
      "certificate-authority-data": ca && Buffer.from(ca).toString("base64"),
      "tls-server-name": cluster["tls-server-name"],
      "insecure-skip-tls-verify": cluster["insecure-skip-tls-verify"],
      "proxy-url": cluster["proxy-url"],
      config: cluster.extensions?.find((entry) => entry.name === "client.authentication.k8s.io/exec")?.extension,
    });
  }

  return {
    server,
    ca,
    namespace: context.namespace || "default",
    serverName: cluster["tls-server-name"] ?? undefined,
    insecure: cluster["insecure-skip-tls-verify"] ?? false,
    proxyUrl,
    credentials: cachedCredentials(identity),
    headers: {
      ...(user.as && { "impersonate-user": user.as }),
      ...(user["as-uid"] && { "impersonate-uid": user["as-uid"] }),
      ...(user["as-groups"] && { "impersonate-group": user["as-groups"] }),
    },
  };
}

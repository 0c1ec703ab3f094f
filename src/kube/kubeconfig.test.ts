import { mkdir, mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { createServer as createHttpServer } from "node:http";
import { createServer } from "node:https";
import { createServer as createTcpServer } from "node:net";
import { tmpdir } from "node:os";
import { delimiter, dirname, join } from "node:path";
import type { TLSSocket } from "node:tls";
import { afterEach, beforeEach, describe, expect, test, vi } from "vitest";
import { stringify } from "yaml";
import { Client } from "./client.ts";
import { type Connection, inClusterConnection } from "./connection.ts";
import { kubeconfigConnection } from "./kubeconfig.ts";
import { proxyFromEnvironment } from "./proxy.ts";
import { listen, scriptedServer, tunnelTo } from "./server.fixture.ts";
import { createAuthority, issueCertificate } from "./x509.ts";

const authority = await createAuthority({ commonName: "ca", lifetimeDays: 2 });
const issue = (commonName: string, hosts?: string[]) =>
  issueCertificate(authority, { commonName, hosts, usage: hosts ? "server" : "client", lifetimeDays: 2 });
const alice = await issue("alice");
const base64 = (text: string) => Buffer.from(text).toString("base64");
const asAlice = { "client-certificate-data": base64(alice.cert), "client-key-data": base64(alice.key) };

let folder: string;
beforeEach(async () => {
  folder = await mkdtemp(join(tmpdir(), "amarre-kubeconfig-"));
});
afterEach(async () => {
  vi.useRealTimers();
  await rm(folder, { recursive: true });
});

async function write(name: string, content: string | object): Promise<string> {
  const path = join(folder, name);
  await mkdir(dirname(path), { recursive: true });
  await writeFile(path, typeof content === "string" ? content : stringify(content), { mode: 0o700 });
  return path;
}

/** A TLS server that answers with who called. */
async function mirror(hosts = ["127.0.0.1"]) {
  const tls = { ...(await issue("server", hosts)), ca: authority.cert, requestCert: true, rejectUnauthorized: false };
  const server = createServer(tls, ({ headers, socket }, response) => {
    const certificate = (socket as TLSSocket).getPeerCertificate().subject?.CN;
    response.end(JSON.stringify({ certificate, token: headers.authorization, as: headers["impersonate-user"] }));
  });
  const port = await listen(server);
  return {
    port,
    cluster: { server: `https://127.0.0.1:${port}`, "certificate-authority-data": base64(authority.cert) },
  };
}

const config = (cluster: object, user: object = {}) => ({
  "current-context": "here",
  contexts: [{ name: "here", context: { cluster: "c", user: "u" } }],
  clusters: [{ name: "c", cluster }],
  users: [{ name: "u", user }],
});

function caller(connection: Connection | undefined) {
  if (!connection) throw new Error("there is no connection");
  const client = new Client(connection);
  return (timeoutMs?: number) => client.request({ path: "/", timeoutMs });
}

async function connect(cluster: object, user?: object) {
  return caller(await kubeconfigConnection({ kubeconfig: await write("config", config(cluster, user)) }, {}));
}

async function callOnce(cluster: object, user?: object) {
  return (await connect(cluster, user))();
}

function skipAhead(ms: number): void {
  vi.useFakeTimers({ toFake: ["Date"], now: Date.now() + ms });
}

describe("credentials", () => {
  test("a certificate, a token and an impersonation reach the server", async () => {
    const answer = await callOnce((await mirror()).cluster, { ...asAlice, token: "t", as: "bob" });
    expect(answer).toEqual({ certificate: "alice", token: "Bearer t", as: "bob" });
  });

  test("a token is never sent over plain HTTP", async () => {
    const { client, requests } = await scriptedServer((_, response) => response.end("{}"));
    await callOnce({ server: client.server }, { token: "t" });
    expect(requests.map(({ headers }) => headers.authorization)).toEqual([undefined]);
  });

  test.each(["a kubeconfig", "a pod"])("the token file of %s is read again after a minute", async (source) => {
    const { cluster, port } = await mirror();
    await Promise.all([write("token", "one\n"), write("ca.crt", authority.cert), write("namespace", "home")]);
    const env = { KUBERNETES_SERVICE_HOST: "127.0.0.1", KUBERNETES_SERVICE_PORT: String(port) };
    const call =
      source === "a pod"
        ? caller(await inClusterConnection(env, folder))
        : await connect(cluster, { tokenFile: "token" });
    expect(await call()).toEqual({ token: "Bearer one" });
    await write("token", "two\n");
    expect(await call()).toEqual({ token: "Bearer one" });
    skipAhead(61_000);
    expect(await call()).toEqual({ token: "Bearer two" });
  });

  test("a pod's connection has its namespace and takes an IPv6 address; outside a pod there is none", async () => {
    await Promise.all([write("ca.crt", authority.cert), write("namespace", "home\n")]);
    const env = { KUBERNETES_SERVICE_HOST: "::1", KUBERNETES_SERVICE_PORT: "443" };
    expect(await inClusterConnection(env, folder)).toMatchObject({ server: "https://[::1]:443", namespace: "home" });
    expect(await inClusterConnection({}, folder)).toBeUndefined();
  });
});

describe("the server's certificate", () => {
  test("must come from the named authority, unless the check is turned off", async () => {
    const { server } = (await mirror()).cluster;
    const other = await createAuthority({ commonName: "other", lifetimeDays: 1 });
    await expect(callOnce({ server, "certificate-authority-data": base64(other.cert) })).rejects.toThrow(/certificate/);
    expect(await callOnce({ server, "insecure-skip-tls-verify": true })).toEqual({});
  });

  test("must bear the server's name, or tls-server-name", async () => {
    const { cluster } = await mirror(["api.test"]);
    await expect(callOnce(cluster)).rejects.toThrow("does not match certificate");
    expect(await callOnce({ ...cluster, "tls-server-name": "api.test" })).toEqual({});
  });
});

describe("an exec plugin", () => {
  const apiVersion = "client.authentication.k8s.io/v1";
  async function plugin(script: string, more: object = {}) {
    await write("bin/login", `#!/bin/sh\n${script}\n`);
    return { exec: { apiVersion, command: "./bin/login", interactiveMode: "Never", ...more } };
  }

  test("runs once for many calls, and again when its token expires", async () => {
    const expiry = new Date(Date.now() + 3_600_000).toISOString();
    const user = await plugin(`echo x >> "$0.runs"
runs=$(grep -c x "$0.runs")
echo '{"status":{"token":"t'$runs'","expirationTimestamp":"${expiry}"}}'`);
    const call = await connect((await mirror()).cluster, user);
    expect([...(await Promise.all([call(), call()])), await call()]).toEqual(Array(3).fill({ token: "Bearer t1" }));
    skipAhead(3_600_000);
    expect(await call()).not.toEqual({ token: "Bearer t1" });
  });

  test("gets its arguments, its environment and the cluster, and may answer with a certificate", async () => {
    const { cluster } = await mirror();
    await write("reply", JSON.stringify({ status: { clientCertificateData: alice.cert, clientKeyData: alice.key } }));
    const user = await plugin('printf "%s\\n" "$1" "$KUBERNETES_EXEC_INFO" > "$0.input"; cat "$REPLY"', {
      args: ["two words; $HOME"],
      env: [{ name: "REPLY", value: join(folder, "reply") }],
      provideClusterInfo: true,
    });
    expect(await callOnce(cluster, user)).toEqual({ certificate: "alice" });
    const [argument, info = ""] = (await readFile(join(folder, "bin/login.input"), "utf8")).split("\n");
    expect(argument).toBe("two words; $HOME");
    expect(JSON.parse(info)).toMatchObject({
      apiVersion,
      kind: "ExecCredential",
      spec: { interactive: false, cluster },
    });
  });

  test.each([
    ["fails", "exit 3", {}, /^credential plugin \.\/bin\/login: ended with 3$/],
    ["prints something else", "echo s3cret", {}, /login: printed no token and no certificate$/],
    ["is missing", "", { command: "./absent", installHint: "Get it here." }, /absent: not found\. Get it here\.$/],
  ])("that %s is named", async (_, script, more, message) => {
    await expect(callOnce((await mirror()).cluster, await plugin(script, more))).rejects.toThrow(message);
  });
});

describe("a proxy", () => {
  test("carries TLS and the client's certificate through one CONNECT", async () => {
    const { cluster, port } = await mirror();
    const proxy = await tunnelTo(port);
    const call = await connect({ ...cluster, "proxy-url": proxy.url.replace("//", "//me:pw@") }, asAlice);
    expect([await call(), await call()]).toEqual(Array(2).fill({ certificate: "alice" }));
    expect(proxy.connects).toEqual([`127.0.0.1:${port} Basic ${base64("me:pw")}`]);
  });

  test("does not make a certificate for another name acceptable", async () => {
    const { cluster, port } = await mirror(["localhost"]);
    const proxied = { ...cluster, "proxy-url": (await tunnelTo(port)).url };
    await expect(callOnce(proxied)).rejects.toThrow("does not match certificate");
  });

  test("that refuses gives its status, and one that is silent meets the deadline", async () => {
    const { cluster } = await mirror();
    const through = (port: number) => connect({ ...cluster, "proxy-url": `http://127.0.0.1:${port}` });
    const refusing = createHttpServer().on("connect", (_, socket) => socket.end("HTTP/1.1 407 No\r\n\r\n"));
    await expect((await through(await listen(refusing)))()).rejects.toMatchObject({ code: 407 });
    await expect((await through(await listen(createTcpServer())))(100)).rejects.toThrow("no answer within 0.1 s");
  });

  test.each([
    ["api.example.com", "", true],
    ["api.example.com", "*", false],
    ["api.example.com", "other.org, EXAMPLE.com", false],
    ["api.example.com", ".example.com", false],
    ["example.com", "*.example.com", true],
    ["badexample.com", "example.com", true],
    ["api.example.com:6443", "example.com:6443", false],
    ["api.example.com", "example.com:6443", true],
    ["10.1.2.3", "10.0.0.0/8", false],
    ["11.1.2.3", "10.0.0.0/8,11.0.0.0/99,fd00::/8", true],
    ["[fd00::1]", "fd00::/8", false],
    ["[fd00::1]:6443", "[fd00::1]:6443", false],
    ["127.0.0.1:6443", "", false],
    ["localhost", "", false],
  ])("for %s with NO_PROXY=%j is used: %s", (host, NO_PROXY, used) => {
    const chosen = proxyFromEnvironment(`https://${host}`, { HTTPS_PROXY: "proxy:3128", NO_PROXY });
    expect(chosen).toBe(used ? "http://proxy:3128" : undefined);
  });

  test("in the kubeconfig goes before the one in the environment", async () => {
    const proxyFor = async (more: object) => {
      const kubeconfig = await write("config", config({ server: "https://api.test", ...more }));
      return (await kubeconfigConnection({ kubeconfig }, { https_proxy: "http://env.test" }))?.proxyUrl;
    };
    expect(await proxyFor({})).toBe("http://env.test");
    expect(await proxyFor({ "proxy-url": "socks5://own.test" })).toBe("socks5://own.test");
  });
});

describe("files", () => {
  test("in KUBECONFIG are merged: the first entry of a name wins, with paths relative to its own file", async () => {
    const { server } = (await mirror()).cluster;
    await Promise.all([write("a/ca", authority.cert), write("b/cert", alice.cert), write("b/key", alice.key)]);
    const second = config({ server: "https://127.0.0.1:1" }, { "client-certificate": "cert", "client-key": "key" });
    const paths = [
      join(folder, "missing"),
      await write("empty", ""),
      await write("a/config", { clusters: [{ name: "c", cluster: { server, "certificate-authority": "ca" } }] }),
      await write("b/config", second),
      await write("c/config", {
        "current-context": "x",
        contexts: [{ name: "x", context: { cluster: "c", namespace: "team" } }],
      }),
    ];
    const env = { KUBECONFIG: paths.join(delimiter) };
    expect(await caller(await kubeconfigConnection({}, env))()).toEqual({ certificate: "alice" });
    expect(await kubeconfigConnection({ context: "x" }, env)).toMatchObject({ server, namespace: "team" });
    expect(await kubeconfigConnection({}, { KUBECONFIG: paths[0] })).toBeUndefined();
  });

  const server = "https://127.0.0.1:1";
  test.each<[string, string | object, string]>([
    ["broken YAML", "users:\n- user: {token: s3cret\n  a: [", "at line"],
    ["a field of the wrong type", config({ server: 5 }), "clusters.0.cluster.server"],
    ["no current context", { clusters: [] }, "there is no current context"],
    ["an unknown context", { "current-context": "gone" }, 'there is no context "gone"'],
    ["no server", config({}), 'cluster "c": server must be a URL'],
    ["a bad server", config({ server: "https://a b" }), 'cluster "c": server must be a URL'],
    ["a bad proxy", config({ server, "proxy-url": "ftp://me:s3cret@x" }), 'cluster "c": proxy-url must be'],
    ["a missing authority", config({ server, "certificate-authority": "gone.crt" }), "gone.crt"],
    ["a missing token file", config({ server }, { tokenFile: "gone" }), 'user "u": ENOENT'],
    ["a password", config({ server }, { username: "me", password: "s3cret" }), "username is not supported"],
  ])("with %s are named in one line that holds no secret", async (_, content, why) => {
    const kubeconfig = await write("config", content);
    const attempt = kubeconfigConnection({ kubeconfig }, {}).then((connection) => connection?.credentials.current());
    const message = await attempt.catch((error) => error.message);
    expect(message).toContain(`kubeconfig ${kubeconfig}: `);
    expect(message).toContain(why);
    expect(message).not.toMatch(/s3cret|\n/);
  });

  test("that were asked for by name must exist", async () => {
    await expect(Client.connect({ kubeconfig: join(folder, "gone") })).rejects.toThrow(/kubeconfig .*gone: ENOENT/);
  });
});

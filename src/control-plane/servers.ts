/** A real Kubernetes control plane as child processes. It needs no root. */
import { existsSync } from "node:fs";
import { chmod, mkdir, rm } from "node:fs/promises";
import { get } from "node:https";
import { isIPv4 } from "node:net";
import { join, resolve } from "node:path";
import { type Credential, issueCertificate } from "../kube/x509.ts";
import { type Child, startChild } from "./child.ts";
import { type Identity, keepAuthority, keepSigningKey, writeCertificate, writeKubeconfig } from "./credentials.ts";
import { type ClusterSettings, etcdSocket, type Flags, flagsFor, type ServerName } from "./flags.ts";
import { reservePort } from "./port.ts";
import { findProgram, type ToolOptions } from "./toolchain.ts";

/** By default it listens on a free port of 127.0.0.1. */
export interface ServerOptions extends Partial<ClusterSettings>, ToolOptions {
  /** Holds etcd's data and the keys. Starting on it again resumes the same cluster. */
  readonly stateDir: string;
  /** Takes `SERVER.log` for each server. Defaults to `logs` in the state folder. */
  readonly logDir?: string;
  /** Further names and addresses under which clients reach the API server. */
  readonly extraHosts?: readonly string[];
  /** Runs the controller manager: garbage collection, Deployments, default ServiceAccounts. Defaults to true. */
  readonly controllers?: boolean;
  readonly scheduler?: boolean;
  /** Added to each server's flags, or replacing them. */
  readonly flags?: Partial<Record<ServerName, Flags>>;
  /** Told when a server ends by itself. */
  readonly onExit?: (error: Error) => void;
}

export interface ControlPlane {
  readonly url: string;
  readonly port: number;
  /** The path of an administrator's kubeconfig. */
  readonly kubeconfig: string;
  /** The cluster's CA, which signs servers and clients. */
  readonly authority: Credential;
  writeKubeconfig(path: string, identity: Identity & { readonly server?: string }): Promise<void>;
  /** Kills the API server, as a crash would. */
  stopApiServer(): Promise<void>;
  /** Starts it again on the same port, and resolves once it is ready. */
  startApiServer(): Promise<void>;
  /** Has the garbage collector learn of new CRDs at once. By itself it looks every 30 s. */
  restartControllers(): Promise<void>;
  /** Restarts Kubernetes' servers as another version, the API server first. etcd runs on. */
  upgrade(kubernetesVersion: string): Promise<void>;
  /** Ends every server. The state folder stays. */
  stop(): Promise<void>;
}

const administrators = ["system:masters"];

export async function startServers(options: ServerOptions): Promise<ControlPlane> {
  const { address = "127.0.0.1", serviceRange = "10.96.0.0/16", controllers = true, signal } = options;
  const stateDir = resolve(options.stateDir);
  const hosts = [address, "127.0.0.1", firstAddress(serviceRange), ...(options.extraHosts ?? [])];
  await findProgram("etcd", options);
  await findProgram("kube-apiserver", options);
  const authority = await prepareState(stateDir, hosts);
  const reserved = options.port ? { port: options.port, release: undefined } : await reservePort(address);
  const { port } = reserved;
  const url = `https://${address}:${port}`;
  const flags = flagsFor({ ...options, address, port, serviceRange });
  const serves = await probe(url, authority);
  const running = new Map<ServerName, Child>();
  let stopped: Promise<void> | undefined;
  let { kubernetesVersion } = options;

  async function start(name: ServerName): Promise<Child> {
    const child = await startChild({
      name,
      program: await findProgram(name, { ...options, kubernetesVersion }),
      args: Object.entries({ ...flags[name], ...options.flags?.[name] }).map(([flag, value]) => `--${flag}=${value}`),
      logFile: join(options.logDir ?? join(stateDir, "logs"), `${name}.log`),
      cwd: stateDir,
      env: name === "etcd" && process.arch === "arm64" ? { ETCD_UNSUPPORTED_ARCH: "arm64" } : {},
      onExit: options.onExit,
    });
    running.set(name, child);
    if (!stopped) return child;
    await child.stop(0);
    throw new Error(`${name} cannot start: the control plane was stopped`);
  }

  async function startClient(name: ServerName, identity: Identity): Promise<Child> {
    await plane.writeKubeconfig(join(stateDir, "pki", `${name}.kubeconfig`), identity);
    return start(name);
  }

  /** Killed outright: only etcd holds state, and it has synced every write that it acknowledged. */
  async function kill(name: ServerName): Promise<void> {
    await running.get(name)?.stop(0);
    running.delete(name);
  }

  async function restartServers(): Promise<void> {
    await kill("kube-apiserver");
    await plane.startApiServer();
    await kill("kube-scheduler");
    if (options.scheduler) await startClient("kube-scheduler", { user: "system:kube-scheduler" });
    if (controllers) await plane.restartControllers();
  }

  const plane: ControlPlane = {
    url,
    port,
    authority,
    kubeconfig: join(stateDir, "admin.kubeconfig"),
    writeKubeconfig: (path, identity) => writeKubeconfig(path, authority, { server: url, ...identity }),
    stopApiServer: () => kill("kube-apiserver"),
    async startApiServer() {
      const server = running.get("kube-apiserver") ?? (await start("kube-apiserver"));
      const ready = async () => (await serves("/readyz")) && serves("/api/v1/namespaces/default");
      await server.waitUntil("ready", ready, { signal });
    },
    async restartControllers() {
      await kill("kube-controller-manager");
      // Under its own roles it would first fetch a token for each of some forty controllers.
      const identity = { user: "system:kube-controller-manager", groups: administrators };
      const server = await startClient("kube-controller-manager", identity);
      await server.waitUntil("ready", () => serves("/api/v1/namespaces/default/serviceaccounts/default"), { signal });
    },
    async upgrade(version) {
      if (version === kubernetesVersion) return;
      await findProgram("kube-apiserver", { ...options, kubernetesVersion: version });
      kubernetesVersion = version;
      await restartServers();
    },
    stop() {
      stopped ??= Promise.all([...running.keys()].map(kill)).then(reserved.release);
      return stopped;
    },
  };

  try {
    await plane.writeKubeconfig(plane.kubeconfig, { user: "admin", groups: administrators });
    const socket = join(stateDir, etcdSocket);
    await rm(socket, { force: true });
    await (await start("etcd")).waitUntil("listening", () => existsSync(socket), { signal });
    await restartServers();
    return plane;
  } catch (error) {
    await plane.stop();
    throw error;
  }
}

async function prepareState(stateDir: string, hosts: readonly string[]): Promise<Credential> {
  await mkdir(stateDir, { recursive: true });
  await chmod(stateDir, 0o700);
  const pki = join(stateDir, "pki");
  const authority = await keepAuthority(join(pki, "ca"), "amarre-cluster-ca");
  await keepSigningKey(join(pki, "service-accounts.key"));
  const service = [
    "kubernetes",
    "kubernetes.default",
    "kubernetes.default.svc",
    "kubernetes.default.svc.cluster.local",
  ];
  await writeCertificate(join(pki, "kube-apiserver"), authority, {
    commonName: "kube-apiserver",
    usage: "server",
    hosts: [...new Set([...hosts, "localhost", ...service])],
  });
  await writeCertificate(join(pki, "kubelet-client"), authority, {
    commonName: "kube-apiserver-kubelet-client",
    organisations: administrators,
    usage: "client",
  });
  return authority;
}

/** The address of the `kubernetes` Service. */
function firstAddress(range: string): string {
  const [, network = "", last] = /^(\d+\.\d+\.\d+)\.(\d+)\/\d+$/.exec(range) ?? [];
  const address = `${network}.${Number(last) + 1}`;
  if (!isIPv4(address)) throw new Error(`the service range ${range} is not an IPv4 range such as 10.96.0.0/16`);
  return address;
}

/** Makes a function that tells whether the API server answers 200 for a path. */
async function probe(url: string, authority: Credential): Promise<(path: string) => Promise<boolean>> {
  const subject = { commonName: "amarre-probe", organisations: administrators, lifetimeDays: 3650 };
  const credential = await issueCertificate(authority, { ...subject, usage: "client" });
  return (path) =>
    new Promise((answer, fail) => {
      const request = { ...credential, ca: authority.cert, agent: false, signal: AbortSignal.timeout(10_000) };
      get(url + path, request, (response) => answer(response.resume().statusCode === 200)).on("error", fail);
    });
}

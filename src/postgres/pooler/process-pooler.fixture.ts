import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { openSync, readFileSync } from "node:fs";
import { chmod, chown, cp, mkdir, mkdtemp, rename, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import pg from "pg";
import { expect } from "vitest";
import { reservePort } from "../../control-plane/port.ts";
import { findProgram } from "../../control-plane/toolchain.ts";
import { Pooler } from "../../kinds/pooler.ts";
import { Deployment } from "../../kube/generated/apps.ts";
import { Secret } from "../../kube/generated/core.ts";
import type { DraftOf, MergePatch } from "../../kube/kind.ts";
import { eventually } from "../../testing/eventually.ts";
import { Ledger, ledgerTable } from "../ledger.fixture.ts";
import { bundleAgent } from "../process-kubelet.fixture.ts";
import type { TestBed, TestCluster } from "../test-bed.fixture.ts";

/** A Pooler, one pod of whose Deployment runs as a plain process with real PgBouncer, under its ServiceAccount. */
export class ProcessPooler {
  readonly host = "127.0.0.1";
  readonly key: TestCluster["key"];
  port = 0;
  metricsPort = 0;
  agent: ChildProcess | undefined;
  readonly #bed: TestBed;
  readonly #cluster: TestCluster;
  readonly #folder: string;

  private constructor(bed: TestBed, cluster: TestCluster, name: string, folder: string) {
    [this.#bed, this.#cluster, this.key, this.#folder] = [bed, cluster, cluster.at(name), folder];
  }

  static async start(bed: TestBed, cluster: TestCluster, name: string, spec: Partial<DraftOf<typeof Pooler>["spec"]>) {
    const pooler = new ProcessPooler(bed, cluster, name, await mkdtemp(join(tmpdir(), "amarre-pooler-")));
    await bed.client.create(Pooler, { metadata: pooler.key, spec: { cluster: { name: cluster.key.name }, ...spec } });
    await pooler.#launch();
    return pooler;
  }

  get log(): string {
    return readFileSync(join(this.#folder, "log"), "utf8");
  }

  async change(spec: MergePatch<Pooler["spec"]>): Promise<void> {
    await this.#bed.client.patch(Pooler, this.key, { spec });
  }

  /** As the application, with the certificate checked against the name of the Pooler's Service. */
  async connect(config: pg.ClientConfig = {}): Promise<pg.Client> {
    const { ssl, ...login } = await this.#cluster.login();
    const client = new pg.Client({
      ...login,
      ssl: { ...Object(ssl), servername: this.key.name },
      host: this.host,
      port: this.port,
      connectionTimeoutMillis: 60_000,
      query_timeout: 60_000,
      ...config,
    });
    client.on("error", () => undefined);
    await client.connect();
    return client;
  }

  /** The first value of the result. */
  async ask(text: string, config?: pg.ClientConfig): Promise<unknown> {
    const client = await this.connect(config);
    try {
      return [await client.query({ text, rowMode: "array" })].flat()[0]?.rows[0]?.[0];
    } finally {
      void client.end();
    }
  }

  /** The pod that answers a new client. */
  async server(): Promise<string | undefined> {
    const host = await this.ask("SELECT host(inet_server_addr())");
    return [...this.#cluster.kubelet.pods].find(([, pod]) => pod.host === host)?.[0].split("/")[1];
  }

  nextPause(): Promise<unknown> {
    const seen = this.log.length;
    return eventually("the pause", () => this.log.slice(seen).includes("its clients wait"));
  }

  /** Fails if a client that writes from before `work` until after it sees an error, or loses a row. */
  async underWrites(work: () => Promise<unknown>): Promise<void> {
    await this.ask(`${ledgerTable}; TRUNCATE ledger`);
    const ledger = new Ledger(() => this.connect(), 4);
    const goOn = (wanted = ledger.acknowledged.length + 20) =>
      eventually("more writes", () => ledger.acknowledged.length > wanted);
    await goOn()
      .then(work)
      .then(() => goOn())
      .finally(() => ledger.stop());
    expect(ledger.failures).toEqual([]);
    expect(ledger.missingFrom(Object(await this.ask("SELECT array_agg(id) FROM ledger")))).toEqual([]);
  }

  /** What the kubelet does now and then. */
  async mountSecrets(): Promise<void> {
    for (const { secret } of (await this.#pod()).volumes?.flatMap(({ projected }) => projected?.sources ?? []) ?? []) {
      const { data = {} } = (await this.#bed.client.get(Secret, this.#cluster.at(secret?.name ?? ""))) ?? {};
      for (const { key, path } of secret?.items?.filter(({ key }) => key in data) ?? []) {
        const target = join(this.#folder, "credentials", path);
        await mkdir(dirname(target), { recursive: true });
        await writeFile(`${target}.new`, Buffer.from(data[key] ?? "", "base64"));
        await rename(`${target}.new`, target);
      }
    }
  }

  async stop(): Promise<void> {
    if (this.agent?.pid && this.agent.exitCode === null) {
      process.kill(-this.agent.pid, "SIGKILL");
      await once(this.agent, "exit");
    }
    await this.#bed.client.delete(Pooler, this.key);
    await rm(this.#folder, { recursive: true, force: true, maxRetries: 5 });
  }

  #pod() {
    return eventually(
      "the Deployment",
      async () => (await this.#bed.client.get(Deployment, this.key))?.spec?.template.spec,
    );
  }

  async #launch(): Promise<void> {
    const [folder, pod, { owner }] = [this.#folder, await this.#pod(), this.#cluster.kubelet];
    const kubeconfig = join(folder, "kubeconfig");
    const user = `system:serviceaccount:${this.key.namespace}:${pod.serviceAccountName}`;
    await this.#bed.plane.plane.writeKubeconfig(kubeconfig, { user });
    // PgBouncer refuses root too, and the cache may be in root's home.
    const { path, libraryPath } = await findProgram("pgbouncer");
    await cp(path, join(folder, "pgbouncer"), { dereference: true });
    for (const libraries of libraryPath) await cp(libraries, folder, { recursive: true, dereference: true });
    await chmod(folder, 0o755);
    if (owner) for (const owned of [folder, kubeconfig]) await chown(owned, owner.uid, owner.gid);
    await Promise.all([this.mountSecrets(), bundleAgent("pooler/agent/main.ts", join(folder, "agent.mjs"))]);
    const [port = 0, metricsPort = 0, probePort] = await Promise.all(
      [1, 2, 3].map(async () => (await reservePort(this.host)).port),
    );
    const env = {
      ...Object.fromEntries(pod.containers[0]?.env?.map(({ name, value }) => [name, value]) ?? []),
      PATH: folder,
      LD_LIBRARY_PATH: folder,
      KUBECONFIG: kubeconfig,
      PGHOST: join(folder, "run"),
      PGPORT: String(port),
      AMARRE_CREDENTIALS: join(folder, "credentials"),
      AMARRE_LISTEN: this.host,
      AMARRE_PROBE_PORT: String(probePort),
      AMARRE_METRICS_PORT: String(metricsPort),
    };
    const log = openSync(join(folder, "log"), "a");
    [this.port, this.metricsPort] = [port, metricsPort];
    this.agent = spawn(process.execPath, ["agent.mjs"], {
      ...owner,
      env,
      cwd: folder,
      detached: true,
      stdio: ["ignore", log, log],
    });
    await eventually("the Pooler's pod", async () => {
      if (!(await fetch(`http://${this.host}:${probePort}/readyz`).catch(() => undefined))?.ok)
        throw new Error(this.log);
      return true;
    }).catch(async (error: unknown) => {
      await this.stop();
      throw error;
    });
  }
}

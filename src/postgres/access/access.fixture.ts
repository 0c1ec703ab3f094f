import { execFile } from "node:child_process";
import { promisify } from "node:util";
import type pg from "pg";
import { Cluster } from "../../kinds/cluster.ts";
import { Database } from "../../kinds/database.ts";
import { DatabaseRole } from "../../kinds/database-role.ts";
import { Secret } from "../../kube/generated/core.ts";
import type { DraftOf } from "../../kube/kind.ts";
import { createAuthority, issueCertificate } from "../../kube/x509.ts";
import { eventually } from "../../testing/eventually.ts";
import type { TestBed, TestCluster } from "../test-bed.fixture.ts";
import { dataOf } from "./declaration.ts";

const patience = { connectionTimeoutMillis: 30_000 };

type Declarable = typeof Database | typeof DatabaseRole;

/** What a user does to a Cluster's credentials, roles and databases. */
export class Access {
  readonly #bed: TestBed;
  readonly #base: TestCluster;

  constructor(bed: TestBed, base: TestCluster) {
    [this.#bed, this.#base] = [bed, base];
  }

  async primary(): Promise<string> {
    const { members, primary } = await this.#base.record();
    return members[primary]?.name ?? "";
  }

  /** psql inside the primary's pod. */
  async psql(sql: string, database = "postgres"): Promise<string> {
    const { kubelet } = this.#base;
    const { folder, port } = kubelet.pod(this.#base.at(await this.primary()));
    const args = ["-h", `${folder}/run`, "-p", String(port), "-U", "postgres", "-d", database, "-Atc", sql];
    return (await promisify(execFile)(`${kubelet.bin}/psql`, args, { ...kubelet.owner, cwd: folder })).stdout.trim();
  }

  /** As the application, with the patience that a busy machine needs. */
  sql(pod: string, text: string, config: pg.ClientConfig = {}): Promise<unknown[]> {
    return this.#base.sql(pod, text, { ...patience, ...config });
  }

  async connect(config: pg.ClientConfig = {}): Promise<pg.Client> {
    return this.#base.connect(await this.primary(), { ...patience, ...config });
  }

  async logIn(user: string, password: string | undefined): Promise<unknown> {
    const login = { user, password, database: "postgres", ssl: { rejectUnauthorized: false } };
    return (await this.sql(await this.primary(), "SELECT current_user", login))[0];
  }

  async putSecret(name: string, fields: Record<string, string>, { watched = true } = {}): Promise<void> {
    const metadata = { ...this.#base.at(name), labels: watched ? { "cnpg.io/reload": "true" } : undefined };
    await this.#bed.client.apply(Secret, { metadata, data: dataOf(fields) });
  }

  async annotate(annotations: Record<string, string | null>): Promise<void> {
    await this.#bed.client.patch(Cluster, this.#base.key, { metadata: { annotations } });
  }

  async database(name: string, spec: Omit<DraftOf<typeof Database>["spec"], "cluster">): Promise<void> {
    const cluster = { name: this.#base.key.name };
    await this.#bed.client.apply(Database, { metadata: this.#base.at(name), spec: { cluster, ...spec } });
  }

  async role(name: string, spec: Omit<DraftOf<typeof DatabaseRole>["spec"], "cluster">): Promise<void> {
    const cluster = { name: this.#base.key.name };
    await this.#bed.client.apply(DatabaseRole, { metadata: this.#base.at(name), spec: { cluster, ...spec } });
  }

  /** Waits until the current spec is applied or, given `refusal`, refused in those words. Gives the status. */
  settles(kind: Declarable, name: string, refusal?: RegExp) {
    return eventually(`${kind.kind} ${name} to be ${refusal ?? "applied"}`, async () => {
      const { metadata, status } = (await this.#bed.client.get(kind, this.#base.at(name))) ?? {};
      const answered = refusal ? status?.applied === false && refusal.test(status.message ?? "") : status?.applied;
      if (answered && status?.observedGeneration === metadata?.generation) return status;
      throw new Error(JSON.stringify(status));
    });
  }

  async remove(kind: Declarable, name: string): Promise<void> {
    await this.#bed.client.delete(kind, this.#base.at(name));
    await this.gone(kind, name);
  }

  async gone(kind: Declarable | typeof Secret, name: string): Promise<void> {
    await eventually(
      `${kind.kind} ${name} to go`,
      async () => !(await this.#bed.client.get(kind, this.#base.at(name))),
    );
  }
}

/** A Secret's fields as cert-manager writes them, from a CA of their own. */
export async function foreignCertificate(commonName: string, usage: "server" | "client", lifetimeDays = 30) {
  const authority = await createAuthority({ commonName: `${usage} CA`, lifetimeDays: 365 });
  const { cert, key } = await issueCertificate(authority, { commonName, usage, hosts: [commonName], lifetimeDays });
  return { "ca.crt": authority.cert, "tls.crt": cert, "tls.key": key };
}

import { afterAll, beforeAll, expect, test } from "vitest";
import { ImageCatalog } from "../../kinds/image-catalog.ts";
import { Pooler } from "../../kinds/pooler.ts";
import { Deployment } from "../../kube/generated/apps.ts";
import { Pod, Secret, Service } from "../../kube/generated/core.ts";
import type { DraftOf } from "../../kube/kind.ts";
import { eventually } from "../../testing/eventually.ts";
import { TestBed, type TestCluster } from "../test-bed.fixture.ts";

let bed: TestBed;
let base: TestCluster;

beforeAll(async () => {
  bed = await TestBed.start();
  base = await bed.create();
  await base.secret("base-ca");
});
afterAll(() => bed?.stop());

const create = (name: string, spec: Partial<DraftOf<typeof Pooler>["spec"]> = {}) =>
  bed.client.create(Pooler, { metadata: base.at(name), spec: { cluster: { name: "base" }, ...spec } });
const reaches = (name: string, phase: string, reason = /(?:)/) =>
  eventually(`${name} to be ${phase}`, async () => {
    const { status } = (await bed.client.get(Pooler, base.at(name))) ?? {};
    expect(status).toMatchObject({ phase, phaseReason: expect.stringMatching(reason) });
    return status;
  });
const deploymentOf = async (name: string) => (await bed.client.get(Deployment, base.at(name)))?.spec;

test("templates shape the Deployment and the Service, and the pods meet the restricted level", async () => {
  const resources = { limits: { memory: "200Mi" } };
  await create("shaped", {
    template: {
      metadata: { labels: { team: "a" } },
      spec: { containers: [{ name: "pgbouncer", image: "mine:1", resources }] },
    },
    serviceTemplate: {
      metadata: { annotations: { note: "b" } },
      spec: { type: "NodePort", ports: [{ name: "pgbouncer", port: 6432 }] },
    },
  });
  expect(await reaches("shaped", "active", /0 of 1/)).toMatchObject({ image: "mine:1" });
  expect(await bed.client.get(Service, base.at("shaped"))).toMatchObject({
    metadata: { annotations: { note: "b" } },
    spec: { type: "NodePort", ports: [{ port: 6432, targetPort: "pgbouncer" }] },
  });
  const template = (await deploymentOf("shaped"))?.template;
  expect(template).toMatchObject({
    metadata: { labels: { team: "a" } },
    spec: { containers: [{ image: "mine:1", resources }] },
  });
  expect(JSON.stringify(template)).not.toContain("ca.key");
  await bed.client.create(Pod, { metadata: base.at("trial"), spec: template?.spec }, { dryRun: true });
});

test("it scales and changes its strategy, and new settings replace no pod", async () => {
  await create("scaled");
  await reaches("scaled", "active");
  const before = await deploymentOf("scaled");
  const path = bed.client.pathOf(Pooler, base.at("scaled"), "scale");
  await bed.client.request({
    method: "PATCH",
    path,
    body: { spec: { replicas: 3 } },
    contentType: "application/merge-patch+json",
  });
  const pgbouncer = { paused: true, parameters: { default_pool_size: "3" } };
  await bed.client.patch(Pooler, base.at("scaled"), { spec: { pgbouncer, deploymentStrategy: { type: "Recreate" } } });
  await reaches("scaled", "paused");
  expect(await deploymentOf("scaled")).toEqual({ ...before, replicas: 3, strategy: { type: "Recreate" } });
});

test("it says what it waits for, and goes on when that comes", async () => {
  await create("early", { cluster: { name: "other" } });
  await reaches("early", "inactive", /the Cluster other does not exist/);
  await create("base");
  await reaches("base", "failed", /a Cluster has the same name/);

  await bed.client.create(Secret, { metadata: base.at("login"), stringData: { username: "u" } });
  const imageCatalogRef = { kind: "ImageCatalog", name: "images", key: "pgbouncer" } as const;
  await create("listed", { pgbouncer: { imageCatalogRef, authQuerySecret: { name: "login" } } });
  await reaches("listed", "failed", /the ImageCatalog images does not exist/);
  const spec = { images: [{ major: 18, image: "pg:18" }], componentImages: [{ key: "pgbouncer", image: "listed:2" }] };
  await bed.client.create(ImageCatalog, { metadata: base.at("images"), spec });
  await reaches("listed", "inactive", /the Secret login has no password/);
  await bed.client.patch(Pooler, base.at("listed"), { spec: { pgbouncer: { authQuerySecret: null } } });
  expect(await reaches("listed", "active")).toMatchObject({ image: "listed:2" });
});

test.each([
  [{ listen_port: "1" }, /parameters\.listen_port is not supported/],
  [{ verbose: "1\nauth_type = any" }, /parameters\.verbose/],
  [{ server_tls_sslmode: "verify-full" }, /use verify-ca/],
])("the parameters %j are refused by name", async (parameters, why) => {
  await expect(create("refused", { pgbouncer: { parameters } })).rejects.toThrow(why);
});

import { once } from "node:events";
import { request } from "node:https";
import { dirname, join } from "node:path";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import { Client } from "../../kube/client.ts";
import { ValidatingWebhookConfiguration } from "../../kube/generated/admission.ts";
import { ConfigMap, Pod, Secret, ServiceAccount } from "../../kube/generated/core.ts";
import { kubeconfigConnection } from "../../kube/kubeconfig.ts";
import { startTestPlane, type TestPlane } from "../../testing/control-plane.ts";
import { eventually, type RunningOperator, startOperator } from "../../testing/index.ts";
import { operator } from "../controller.ts";
import { recordingLog } from "../operator.fixture.ts";
import { permissions } from "../rbac.ts";
import { resource } from "../resource.ts";
import { run } from "../run.ts";
import { certificatesKey, decodeCertificates, encodeCertificates, renewed } from "./certificates.ts";
import { defaulter, validator } from "./webhook.ts";

const Boat = resource("test.amarre.dev/v1", "Boat", {
  spec: z.object({ length: z.int(), berth: z.string().optional(), flag: z.string().optional() }),
});

const harbour = operator("harbour", [], {
  serves: [Boat],
  webhooks: [
    defaulter(Boat, {
      defaults: ({ spec }) => ({
        metadata: { labels: { "test.amarre.dev/size": spec.length > 10 ? "large" : "small" } },
        spec: { flag: spec.flag === "none" ? null : (spec.flag ?? "🇫🇷") },
      }),
    }),
    validator(Boat, {
      reads: [ConfigMap],
      timeout: "5s",
      validate({ spec }, { old, get, warn }) {
        if (spec.length === 13) throw new Error("unlucky");
        if (spec.length > 50) warn("spec.length: a tight\nfit");
        if (old && spec.length < old.spec.length) return { refuse: "spec.length: cannot shrink" };
        if (spec.berth && !get(ConfigMap, spec.berth)) return { refuse: `there is no berth ${spec.berth}` };
      },
    }),
    validator(Boat, {
      name: "stuck",
      objectSelector: { matchLabels: { stuck: "true" } },
      failurePolicy: "Ignore",
      timeout: "1s",
      validate: (_, { signal }) => once(signal, "abort").then(() => new Promise(() => undefined)),
    }),
    validator(Pod, {
      subresource: "eviction",
      writes: [Pod],
      async validate(_, { name, dryRun, fetch, patch }) {
        if (dryRun) return;
        await patch(Pod, await fetch(Pod, name), { metadata: { annotations: { asked: "true" } } });
        return { refuse: "moving; try again", code: 429 };
      },
    }),
  ],
});

let plane: TestPlane;
let client: Client;
let as: Client;
let running: RunningOperator;
const log = recordingLog();
const secretKey = { name: "harbour-webhooks" };
beforeAll(async () => {
  plane = await startTestPlane({ controllers: false });
  client = plane.client;
  const kubeconfig = join(dirname(plane.kubeconfig), "harbour.kubeconfig");
  await plane.plane.writeKubeconfig(kubeconfig, { user: "system:serviceaccount:default:harbour" });
  as = await Client.connect({ kubeconfig });
  running = await startOperator(harbour, { client, as, log });
});
afterAll(async () => {
  await running?.stop();
  await plane?.stop();
});

const boat = (name, spec, labels) => client.create(Boat, { metadata: { name, labels }, spec });

test("a defaulter adds, keeps and removes fields", async () => {
  expect(await boat("plain", { length: 20 })).toMatchObject({
    metadata: { labels: { "test.amarre.dev/size": "large" } },
    spec: { flag: "🇫🇷" },
  });
  expect((await boat("flagless", { length: 2, flag: "none" }, { a: "b" })).spec).toEqual({ length: 2 });
});

test("a validator sees the old object and the cache, and its words reach the caller", async () => {
  await expect(boat("moored", { length: 5, berth: "b7" })).rejects.toMatchObject({
    code: 403,
    message: expect.stringContaining("there is no berth b7"),
  });
  await client.create(ConfigMap, { metadata: { name: "b7" } });
  await eventually("the berth to be known", () => boat("moored", { length: 5, berth: "b7" }));
  await expect(client.patch(Boat, { name: "moored" }, { spec: { length: 4 } })).rejects.toThrow("cannot shrink");
});

test("a warning reaches the caller", async () => {
  const { server, ca, credentials } = await kubeconfigConnection({ kubeconfig: plane.kubeconfig });
  const options = {
    ca,
    ...(await credentials.current()),
    method: "POST",
    headers: { "content-type": "application/json" },
  };
  const body = { apiVersion: Boat.apiVersion, kind: "Boat", metadata: { name: "long" }, spec: { length: 60 } };
  const call = request(`${server}/apis/${Boat.apiVersion}/namespaces/default/boats`, options).end(JSON.stringify(body));
  const [reply] = await once(call, "response");
  expect([reply.resume().statusCode, reply.headers.warning]).toEqual([201, '299 - "spec.length: a tight fit"']);
});

test("a webhook that throws or hangs leaves the request to its failure policy", async () => {
  await expect(boat("unlucky", { length: 13 })).rejects.toThrow(/failed calling webhook.*unlucky/);
  expect((await boat("stuck", { length: 1 }, { stuck: "true" })).metadata.uid).toBeDefined();
});

test("an eviction is answered with 429, and a dry run changes nothing", async () => {
  await client.create(ServiceAccount, { metadata: { name: "default" } });
  const { metadata } = await client.create(Pod, {
    metadata: { name: "db" },
    spec: { containers: [{ name: "a", image: "a" }] },
  });
  const body = { apiVersion: "policy/v1", kind: "Eviction", metadata: { name: "db" } };
  const path = client.pathOf(Pod, metadata, "eviction");
  await client.request({ method: "POST", path, body, query: { dryRun: "All" } });
  // As `kubectl drain --dry-run=server` asks.
  await client.request({ method: "POST", path, body: { ...body, deleteOptions: { dryRun: ["All"] } } });
  expect((await client.get(Pod, metadata)).metadata.annotations).toBeUndefined();
  await expect(client.request({ method: "POST", path, body })).rejects.toMatchObject({
    code: 429,
    reason: "TooManyRequests",
  });
  expect((await client.get(Pod, metadata)).metadata.annotations).toEqual({ asked: "true" });
});

test("two replicas renew an old certificate once, and a standby answers throughout", async () => {
  // The API server now calls the second replica, which does not lead.
  const stopping = new AbortController();
  const urlOf = async () =>
    (await client.get(ValidatingWebhookConfiguration, { name: "harbour" })).webhooks[0].clientConfig;
  const before = await urlOf();
  const second = run(harbour, { client: as, log, signal: stopping.signal, webhooks: { host: "127.0.0.1", port: 0 } });
  onTestFinished(async () => {
    stopping.abort();
    await second;
  });
  await eventually("the second replica", async () => (await urlOf()).url !== before.url);

  const old = await renewed([], "127.0.0.1", new Date(Date.now() - 300 * 86_400_000));
  await client.patch(Secret, secretKey, { data: { [certificatesKey]: encodeCertificates(old) } });
  const stored = async () => decodeCertificates((await client.get(Secret, secretKey)).data[certificatesKey]);
  await eventually("both authorities to be trusted", async () => {
    const certificates = await stored();
    return certificates.length === 2 && atob((await urlOf()).caBundle) === certificates.map(({ ca }) => ca).join("");
  });
  await running.stop();
  await eventually("a boat to be admitted", () => boat("renewed", { length: 1 }));
  expect(await stored()).toHaveLength(2);

  const { webhooks } = await client.get(ValidatingWebhookConfiguration, { name: "harbour" });
  const wiped = webhooks.map((each) => ({ ...each, clientConfig: { url: each.clientConfig.url } }));
  await client.patch(ValidatingWebhookConfiguration, { name: "harbour" }, { webhooks: wiped });
  await eventually("the caBundle to be put back", async () => (await urlOf()).caBundle);
});

test("it may touch only its own Secret and configurations", () => {
  const rules = permissions(harbour, "default").flatMap(({ rules = [] }) => rules);
  const sensitive = rules.filter(({ resources }) => /secrets|webhookconfigurations/.test(resources.join()));
  expect(sensitive.map(({ resourceNames, verbs }) => `${resourceNames} ${verbs}`)).toEqual([
    "harbour get,list,patch,watch",
    "harbour get,list,patch,watch",
    "harbour-webhooks get,list,patch,watch",
  ]);
});

test("a declaration that Kubernetes would refuse is refused by name", () => {
  const validate = () => undefined;
  expect(() => validator(Boat, { timeout: "1m", validate })).toThrow('webhook boats: timeout is "1m"');
  expect(() => validator(Boat, { name: "My Hook", validate })).toThrow('webhook "My Hook"');
  const webhooks = [validator(Boat, { validate }), validator(Boat, { validate })];
  expect(() => operator("a", [], { webhooks })).toThrow('two validators are named "boats"');
});

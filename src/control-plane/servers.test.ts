import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { Client } from "../kube/client.ts";
import { ConfigMap, Node } from "../kube/generated/core.ts";
import { Role, RoleBinding } from "../kube/generated/rbac.ts";
import { startTestPlane, type TestPlane } from "../testing/control-plane.ts";
import { eventually } from "../testing/eventually.ts";
import { scratchFolder } from "./host.fixture.ts";
import { startServers } from "./servers.ts";

let cluster: TestPlane;
beforeAll(async () => {
  cluster = await startTestPlane();
});
afterAll(() => cluster?.stop());

test("an object goes with its owner", async () => {
  const { client } = cluster;
  const { uid } = (await client.create(ConfigMap, { metadata: { name: "owner" } })).metadata;
  const ownerReferences = [{ apiVersion: "v1", kind: "ConfigMap", name: "owner", uid }];
  await client.create(ConfigMap, { metadata: { name: "owned", ownerReferences } });
  await client.delete(ConfigMap, { name: "owner" });
  await eventually("the owned object to go", async () => !(await client.get(ConfigMap, { name: "owned" })));
});

test("a ServiceAccount's token has the rights of its roles and no more", async () => {
  const { client } = cluster;
  const { status } = await client.request<{ status: { token: string } }>({
    method: "POST",
    path: "/api/v1/namespaces/default/serviceaccounts/default/token",
    body: { spec: {} },
  });
  const config = JSON.parse(readFileSync(cluster.kubeconfig, "utf8"));
  config.users[0].user = { token: status.token };
  const kubeconfig = join(scratchFolder(), "kubeconfig");
  writeFileSync(kubeconfig, JSON.stringify(config));
  const account = await Client.connect({ kubeconfig });
  await expect(account.list(ConfigMap, { namespace: "default" })).rejects.toMatchObject({ code: 403 });

  const metadata = { name: "lister" };
  await client.create(Role, { metadata, rules: [{ apiGroups: [""], resources: ["configmaps"], verbs: ["list"] }] });
  await client.create(RoleBinding, {
    metadata,
    roleRef: { apiGroup: "rbac.authorization.k8s.io", kind: "Role", name: "lister" },
    subjects: [{ kind: "ServiceAccount", name: "default", namespace: "default" }],
  });
  await eventually("the role to apply", () => account.list(ConfigMap, { namespace: "default" }));
});

test("a kubelet's certificate registers its own Node only", async () => {
  const kubeconfig = join(scratchFolder(), "kubeconfig");
  await cluster.plane.writeKubeconfig(kubeconfig, { user: "system:node:one", groups: ["system:nodes"] });
  const kubelet = await Client.connect({ kubeconfig });
  await kubelet.create(Node, { metadata: { name: "one" } });
  await expect(kubelet.create(Node, { metadata: { name: "two" } })).rejects.toThrow("not allowed to modify node");
});

test("the API server comes back on its port, with its objects", async () => {
  const { client } = cluster;
  await client.create(ConfigMap, { metadata: { name: "kept" } });
  await cluster.stopApiServer();
  await expect(client.get(ConfigMap, { name: "kept" })).rejects.toThrow("ECONNREFUSED");
  await cluster.startApiServer();
  expect(await client.get(ConfigMap, { name: "kept" })).toBeDefined();
});

test("a state folder resumes its cluster, for the credentials issued before", async () => {
  const stateDir = join(scratchFolder(), "a path with spaces, and too long for a socket ".repeat(3));
  const first = await startServers({ stateDir, controllers: false });
  onTestFinished(first.stop);
  const config = JSON.parse(readFileSync(first.kubeconfig, "utf8"));
  await (await Client.connect(first)).create(ConfigMap, { metadata: { name: "kept" } });
  await first.stop();

  const second = await startServers({ stateDir, controllers: false });
  onTestFinished(second.stop);
  config.clusters[0].cluster.server = second.url;
  const kubeconfig = join(stateDir, "earlier");
  writeFileSync(kubeconfig, JSON.stringify(config));
  expect(await (await Client.connect({ kubeconfig })).get(ConfigMap, { name: "kept" })).toBeDefined();
});

test("a server that cannot start is named, with its own words", async () => {
  const start = startServers({ stateDir: scratchFolder(), flags: { "kube-apiserver": { "no-such-flag": 1 } } });
  await expect(start).rejects.toThrow(/kube-apiserver exited with code 1.*unknown flag: --no-such-flag/s);
});

test("stopping leaves no server and no file", async () => {
  await cluster.stop();
  await expect(cluster.client.list(Node)).rejects.toThrow("ECONNREFUSED");
  expect(existsSync(dirname(cluster.kubeconfig))).toBe(false);
});

/**
 * `test`, with the shared cluster of real nodes and a namespace that is the test's own:
 *
 *     test("a pod runs", async ({ apply, kubectl, client, namespace }) => { … });
 *
 * A test removes the cluster-wide objects that it makes.
 */
import { test as base, inject } from "vitest";
import { Client } from "../../src/kube/client.ts";
import { Namespace, ServiceAccount } from "../../src/kube/generated/core.ts";
import { eventually } from "../../src/testing/eventually.ts";
import { type Lab, labAt } from "../lab.fixture.ts";

interface Fixtures {
  lab: Lab;
  /** The administrator's. Name `namespace` in each call. */
  client: Client;
  namespace: string;
  /** Runs in `namespace` and returns the output. */
  kubectl(...args: string[]): Promise<string>;
  /** Applies YAML text or an object in `namespace`. */
  apply(manifest: string | object): Promise<void>;
}

export const test = base.extend<Fixtures>({
  lab: async ({ skip }, use) => {
    const shared = inject("sharedCluster");
    await use("root" in shared ? labAt(shared.root) : skip(shared.obstacle));
  },
  client: async ({ lab }, use) => {
    const client = await Client.connect({ kubeconfig: lab.home.kubeconfig });
    await use(client);
    client.close();
  },
  namespace: async ({ client, lab, task }, use) => {
    const name = `test-${crypto.randomUUID().slice(0, 8)}`;
    await client.create(Namespace, { metadata: { name } });
    await eventually("the default ServiceAccount", () =>
      client.get(ServiceAccount, { namespace: name, name: "default" }),
    );
    await use(name);
    if (task.result?.state === "fail")
      console.error(await lab.kubectl(["get", "nodes,pods,pvc,events", "--namespace", name, "-o", "wide"]));
    await client.delete(Namespace, { name });
    await eventually(`namespace ${name} to go`, async () => !(await client.get(Namespace, { name })), {
      timeoutMs: 180_000,
    });
  },
  kubectl: ({ lab, namespace }, use) => use((...args) => lab.kubectl(["--namespace", namespace, ...args])),
  apply: ({ lab, namespace }, use) =>
    use(async (manifest) => {
      const input = typeof manifest === "string" ? manifest : JSON.stringify(manifest);
      await lab.kubectl(["--namespace", namespace, "apply", "-f", "-"], { input });
    }),
});

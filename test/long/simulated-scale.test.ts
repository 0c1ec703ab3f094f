import { expect, onTestFinished, test, vi } from "vitest";
import { Lease } from "../../src/kube/generated/coordination.ts";
import { Event, Node, Pod } from "../../src/kube/generated/core.ts";
import { watch } from "../../src/kube/watch.ts";
import { isReady, machine, podSpec } from "../../src/lab/simulated/machines.fixture.ts";
import { simulatedGraceSeconds, simulatedMachines } from "../../src/lab/simulated/machines.ts";
import { createLogger } from "../../src/sdk/log.ts";
import { startTestPlane } from "../../src/testing/control-plane.ts";
import { eventually } from "../../src/testing/eventually.ts";

const [nodeCount, podCount] = [1_000, 20_000];
const timeoutMs = 30 * 60_000;

async function forEachOf(count: number, work: (index: number) => Promise<unknown>): Promise<void> {
  let next = 0;
  const worker = async () => {
    while (next < count) await work(next++);
  };
  await Promise.all(Array.from({ length: 16 }, worker));
}

test("1,000 simulated nodes run 20,000 scheduled pods, and none is ever taken for lost", {
  timeout: timeoutMs,
}, async () => {
  const { client, stop } = await startTestPlane({ scheduler: true, nodeGraceSeconds: simulatedGraceSeconds });
  const running = new AbortController();
  const { signal } = running;
  onTestFinished(async () => {
    running.abort();
    await stop();
  });
  const log = createLogger("simulated-nodes");
  const warn = vi.spyOn(log, "warn");
  const machines = simulatedMachines(client, signal, { log });
  const began = Date.now();
  const report = (what: string) => console.log(`${what} after ${Math.round((Date.now() - began) / 1000)} s`);

  await forEachOf(nodeCount, (index) => machines.start(machine(`node-${index}`)));
  await eventually(
    "every node to be ready and untainted",
    async () => (await client.list(Node)).every((node) => isReady(node) && !node.spec?.taints),
    { timeoutMs },
  );
  const registered = Date.now();
  report(`${nodeCount} nodes ready`);

  const addresses = new Set<string | undefined>();
  async function everyPodReady(): Promise<void> {
    for await (const event of watch(client, Pod, { fieldSelector: "status.phase=Running", signal })) {
      const pods = event.type === "listed" ? event.objects : event.type === "changed" ? [event.object] : [];
      for (const pod of pods.filter(isReady)) addresses.add(pod.status?.podIP);
      if (addresses.size === podCount) return;
    }
  }
  const spec = podSpec({}, { cpu: "100m", memory: "256Mi" });
  const created = forEachOf(podCount, (index) => client.create(Pod, { metadata: { name: `pod-${index}` }, spec }));
  await Promise.all([created, everyPodReady()]);
  report(`${podCount} pods ready, each with its own address,`);

  await eventually(
    "every Lease to be renewed beyond the first grace period",
    async () => {
      const leases = await client.list(Lease, { namespace: "kube-node-lease" });
      const renewed = leases.map(({ spec }) => Date.parse(spec?.renewTime ?? ""));
      return renewed.filter((at) => at > registered + simulatedGraceSeconds * 1000).length === nodeCount;
    },
    { timeoutMs },
  );
  expect((await client.list(Node)).filter(isReady)).toHaveLength(nodeCount);
  expect(await client.list(Event, { fieldSelector: "reason=NodeNotReady" })).toEqual([]);
  expect(warn.mock.calls).toEqual([]);
});

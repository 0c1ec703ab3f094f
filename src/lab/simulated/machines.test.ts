import { afterAll, beforeAll, expect, test } from "vitest";
import type { Client } from "../../kube/client.ts";
import { DaemonSet } from "../../kube/generated/apps.ts";
import { Job } from "../../kube/generated/batch.ts";
import { Node, Pod, type PodSpec, Service } from "../../kube/generated/core.ts";
import { EndpointSlice } from "../../kube/generated/discovery.ts";
import { startTestPlane, type TestPlane } from "../../testing/control-plane.ts";
import { eventually } from "../../testing/eventually.ts";
import type { Machines } from "../machines.ts";
import { isReady, machine, podSpec } from "./machines.fixture.ts";
import { simulatedMachines } from "./machines.ts";

let cluster: TestPlane;
let client: Client;
let machines: Machines;
let running = new AbortController();

function restartSimulation(): void {
  running.abort();
  running = new AbortController();
  machines = simulatedMachines(client, running.signal, { heartbeatMs: 500 });
}

beforeAll(async () => {
  const flags = { "kube-controller-manager": { "node-monitor-period": "250ms" } };
  cluster = await startTestPlane({ scheduler: true, nodeGraceSeconds: 5, flags });
  client = cluster.client;
  restartSimulation();
  await machines.start(machine("plain", { labels: { role: "plain" } }));
});
afterAll(async () => {
  running.abort();
  await cluster?.stop();
});

const podWhen = (name: string, state: string, holds: (pod: Pod) => unknown) =>
  eventually(`pod ${name} to be ${state}`, async () => {
    const pod = await client.get(Pod, { name });
    return pod && holds(pod) && pod;
  });

async function runPod(name: string, spec: Partial<PodSpec> = {}, requests = {}) {
  await client.create(Pod, { metadata: { name, labels: { app: name } }, spec: podSpec(spec, requests) });
  return podWhen(name, "running", ({ status }) => status?.phase === "Running");
}

test("a machine registers as asked, and the scheduler gives it the pod that needs its GPU", async () => {
  const taints = [{ key: "gpu", effect: "NoSchedule" }];
  const capacity = { cpu: 8000, memory: 32 * 1024 ** 3, "nvidia.com/gpu": 2 };
  const labels = { "kubernetes.io/arch": "arm64", "karpenter.sh/nodepool": "gpu" };
  await machines.start(machine("gpu", { labels, taints, capacity, allocatable: { ...capacity, cpu: 7910 } }));
  const pod = await runPod("trainer", { tolerations: [{ key: "gpu", operator: "Exists" }] }, { "nvidia.com/gpu": 2 });
  expect([pod.spec?.nodeName, isReady(pod)]).toEqual(["gpu", true]);
  expect(await client.get(Node, { name: "gpu" })).toMatchObject({
    metadata: { labels: { ...labels, "kubernetes.io/hostname": "gpu" } },
    spec: { providerID: "amarre://gpu", taints: expect.arrayContaining(taints) },
    status: { capacity: { cpu: "8", memory: "32Gi" }, allocatable: { cpu: "7910m", "nvidia.com/gpu": "2" } },
  });
});

test("a machine that the API server refuses fails to start, naming the field", async () => {
  await expect(machines.start(machine("bad", { labels: { "no spaces": "" } }))).rejects.toThrow("metadata.labels");
});

test("of pods bound past the scheduler, the one that does not fit is rejected until room is made", async () => {
  await machines.start(machine("tight", { taints: [{ key: "closed", effect: "NoSchedule" }] }));
  const spec = podSpec({ nodeName: "tight" }, { cpu: "1500m" });
  await Promise.all(["a", "b", "c"].map((name) => client.create(Pod, { metadata: { name }, spec })));
  const pods = await Promise.all(
    ["a", "b", "c"].map((name) => podWhen(name, "decided", ({ status }) => status?.phase !== "Pending")),
  );
  expect(pods.map(({ status }) => status?.reason ?? status?.phase).sort()).toEqual(["OutOfcpu", "Running", "Running"]);
  const { metadata } = pods.filter(isReady)[0];
  await client.delete(Pod, metadata);
  await eventually("the pod to go", async () => !(await client.get(Pod, metadata)));
  await runPod("d", spec);
});

test("init containers are done, sidecars run, and a Service finds the pod", async () => {
  const initContainers = [
    { name: "setup", image: "app:1" },
    { name: "proxy", image: "app:1", restartPolicy: "Always" },
  ];
  const { status } = await runPod("web", { initContainers });
  expect(status?.initContainerStatuses).toMatchObject([
    { state: { terminated: { exitCode: 0 } } },
    { state: { running: {} }, ready: true },
  ]);
  await client.create(Service, {
    metadata: { name: "web" },
    spec: { selector: { app: "web" }, ports: [{ port: 80 }] },
  });
  const endpoint = await eventually("an endpoint", async () => {
    const slices = await client.list(EndpointSlice, { labelSelector: "kubernetes.io/service-name=web" });
    return slices[0]?.endpoints?.find(({ conditions }) => conditions?.ready);
  });
  expect(endpoint.addresses).toEqual([status?.podIP]);
});

test("a pod is Ready only while its readiness gate is open", async () => {
  const type = "example.com/registered";
  expect(isReady(await runPod("gated", { readinessGates: [{ conditionType: type }] }))).toBe(false);
  const setGate = (status: string) =>
    client.apply(
      Pod,
      { metadata: { name: "gated" }, status: { conditions: [{ type, status }] } },
      { subresource: "status" },
    );
  await setGate("True");
  await podWhen("gated", "ready", isReady);
  await setGate("False");
  await podWhen("gated", "unready", (pod) => !isReady(pod));
});

test("a DaemonSet becomes ready and a Job completes", async () => {
  const labels = { app: "agent" };
  const template = { metadata: { labels }, spec: podSpec({ nodeSelector: { role: "plain" }, hostNetwork: true }) };
  await client.create(DaemonSet, {
    metadata: { name: "agent" },
    spec: { selector: { matchLabels: labels }, template },
  });
  const spec = { template: { spec: podSpec({ restartPolicy: "Never" }) } };
  await client.create(Job, { metadata: { name: "once" }, spec });
  await eventually("the DaemonSet", async () => (await client.get(DaemonSet, { name: "agent" }))?.status?.numberReady);
  await eventually("the Job", async () => (await client.get(Job, { name: "once" }))?.status?.completionTime);
  const [agent] = await client.list(Pod, { labelSelector: "app=agent" });
  expect(agent?.status?.podIP).toBe(agent?.status?.hostIP);
});

test("a deleted pod stops without waiting out its grace period, and goes when its finalizer does", async () => {
  const key = { name: "leaving" };
  await runPod(key.name, { terminationGracePeriodSeconds: 3600 });
  await client.patch(Pod, key, { metadata: { finalizers: ["example.com/hold"] } });
  await client.delete(Pod, key);
  const stopped = await podWhen(key.name, "stopped", ({ metadata }) => metadata.deletionGracePeriodSeconds === 0);
  expect([stopped.status?.phase, isReady(stopped)]).toEqual(["Succeeded", false]);
  await client.patch(Pod, key, { metadata: { finalizers: null } });
  await eventually("the pod to go", async () => !(await client.get(Pod, key)));
});

test("a removed machine falls silent while others stay Ready, and recovers when started again", async () => {
  await machines.start(machine("brief"));
  await runPod("tenant", { nodeName: "brief" });
  await machines.remove("brief");
  await client.create(Pod, { metadata: { name: "late" }, spec: podSpec({ nodeName: "brief" }) });
  await podWhen("tenant", "unready", (pod) => !isReady(pod));
  const [brief, plain] = await Promise.all(["brief", "plain"].map((name) => client.get(Node, { name })));
  expect([isReady(brief), isReady(plain)]).toEqual([false, true]);
  expect((await client.get(Pod, { name: "late" }))?.status?.phase).toBe("Pending");

  await machines.start(machine("brief"));
  await eventually("the node to be ready", async () => isReady(await client.get(Node, { name: "brief" })));
  for (const name of ["tenant", "late"]) await podWhen(name, "ready", isReady);
});

test("after a restart, pods keep their addresses and new ones get others", async () => {
  const { status } = await runPod("older");
  restartSimulation();
  for (const name of ["plain", "newer"]) await machines.start(machine(name));
  await runPod("newer", { nodeName: "newer" });
  expect((await client.get(Pod, { name: "older" }))?.status?.podIP).toBe(status?.podIP);
  const addresses = [
    ...(await client.list(Pod)).filter(({ spec }) => !spec?.hostNetwork).flatMap((pod) => pod.status?.podIP ?? []),
    ...(await client.list(Node)).map((node) => node.status?.addresses?.[0]?.address),
  ];
  expect([...new Set(addresses)]).toEqual(addresses);
});

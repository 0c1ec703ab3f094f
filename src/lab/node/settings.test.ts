import { expect, test } from "vitest";
import { machineOf } from "../fleet.ts";
import { kubeletSettings, kubernetesServices } from "./settings.ts";

const machine = (allocatable: Record<string, number>, labels: Record<string, string> = {}) =>
  machineOf("a", { labels, taints: [], capacity: {}, allocatable, tags: {} });
const host = { cpu: 8000, memory: 1000, "ephemeral-storage": 500 };
const configOf = (allocatable: Record<string, number>) =>
  JSON.parse(Object.values(kubeletSettings(machine(allocatable), 2, host)).join());

test("the kubelet reserves what the host has beyond the instance type", () => {
  expect(configOf({ cpu: 1930, memory: 400, "ephemeral-storage": 900, pods: 17 })).toMatchObject({
    systemReserved: { cpu: "6070m", memory: "600", "ephemeral-storage": "0" },
    maxPods: 17,
  });
});

test("a node takes no more pods than it has addresses", () => {
  expect(configOf({ pods: 737 }).maxPods).toBe(250);
});

test("the kubelet is given only the labels that it may set", () => {
  const labels = {
    "topology.kubernetes.io/zone": "a",
    "node-role.kubernetes.io/db": "",
    "topology.k8s.aws/zone-id": "z",
    "node-restriction.kubernetes.io/team": "t",
  };
  expect(kubernetesServices(machine({}, labels), 2)[0]?.args).toContain(
    "--node-labels=topology.kubernetes.io/zone=a,topology.k8s.aws/zone-id=z",
  );
});

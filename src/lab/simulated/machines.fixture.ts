import type { NodeStatus, PodSpec, PodStatus } from "../../kube/generated/core.ts";
import type { MachineRequest } from "../../providers/local/machine-api.ts";
import { machineOf } from "../fleet.ts";

const gibibyte = 1024 ** 3;

export const machine = (name: string, request: Partial<MachineRequest> = {}) =>
  machineOf(name, {
    labels: {},
    taints: [],
    tags: {},
    capacity: { cpu: 4000, memory: 16 * gibibyte, pods: 58 },
    allocatable: { cpu: 3920, memory: 15 * gibibyte, pods: 58 },
    ...request,
  });

export const podSpec = (spec: Partial<PodSpec> = {}, requests = {}): PodSpec => ({
  containers: [{ name: "main", image: "app:1", resources: { requests, limits: requests } }],
  ...spec,
});

export const isReady = (object: { status?: NodeStatus | PodStatus } | undefined): boolean =>
  object?.status?.conditions?.some(({ type, status }) => type === "Ready" && status === "True") ?? false;

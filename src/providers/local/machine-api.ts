/**
 * The lab's machine API: JSON over TLS, with a bearer token.
 *
 *     GET    /v1/host            Host
 *     GET    /v1/machines        Machine[], the system node left out
 *     GET    /v1/notices         Machine[], those that have a `cutOffAt`
 *     GET    /v1/machines/NAME   Machine, or 404
 *     PUT    /v1/machines/NAME   MachineRequest -> Machine. A second PUT returns the first one's machine.
 *                                507 when the host has no room for it.
 *     DELETE /v1/machines/NAME   204 once the machine and its disks are gone, also when there was none
 *
 * A refusal carries `{ "message": "…" }`.
 */
import { z } from "zod";

const resources = z.record(z.string(), z.number().nonnegative());

export const Host = z.object({
  simulated: z.boolean(),
  /** Those that a machine can run. */
  kubernetesVersions: z.array(z.string()),
  /** What the largest machine can be. Absent when nodes are simulated: those can be any type. */
  largest: z.object({ arch: z.string(), millicpu: z.number(), memoryBytes: z.number() }).optional(),
});
export type Host = z.infer<typeof Host>;

export const MachineRequest = z.object({
  /** The Node registers with these labels and taints, and is named after the machine. */
  labels: z.record(z.string(), z.string()),
  taints: z.array(z.object({ key: z.string(), value: z.string().optional(), effect: z.string() })),
  /** In the units of `Resources`. */
  capacity: resources,
  allocatable: resources,
  /** One of the host's. Without it, the machine boots with the control plane's. */
  kubernetesVersion: z.string().optional(),
  /** The provider's own notes, returned unchanged. */
  tags: z.record(z.string(), z.string()),
});
export type MachineRequest = z.infer<typeof MachineRequest>;

export const Machine = MachineRequest.extend({
  name: z.string(),
  /** The Node's `spec.providerID`: `amarre://NAME`. */
  providerId: z.string(),
  launchedAt: z.iso.datetime(),
  /** Set by `amarre lab interrupt`: the machine and its disks go at this time. */
  cutOffAt: z.iso.datetime().optional(),
});
export type Machine = z.infer<typeof Machine>;

/** The environment variables that tell the local provider where the machine API is. The CA is PEM text. */
export const machineApiVariables = {
  url: "AMARRE_MACHINE_API_URL",
  token: "AMARRE_MACHINE_API_TOKEN",
  ca: "AMARRE_MACHINE_API_CA",
} as const;

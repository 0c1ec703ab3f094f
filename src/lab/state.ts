import { z } from "zod";
import type { Home } from "./home.ts";
import { ProcessIdentity } from "./process-identity.ts";
import { readStored, writeStored } from "./stored.ts";

/** Written before what it names is made, so that `down` finds everything after a kill at any point. */
export const ClusterState = z.object({
  simulated: z.boolean(),
  egress: z.boolean(),
  /** Those that the control plane has run, oldest first. A state from before they were recorded ran this one. */
  kubernetesVersions: z.array(z.string()).min(1).default(["1.34.3"]),
  /** Who started it, and so owns its processes and files. */
  uid: z.number().default(0),
  /** Of the API, on 127.0.0.1. */
  port: z.number().optional(),
  /** The cluster's folder in each cgroup hierarchy. */
  cgroups: z.array(z.string().regex(/\/amarre-[0-9a-f]{12}$/)),
  supervisor: ProcessIdentity.optional(),
  /** Set once `down` has begun to delete data, which then must not be started again. */
  removing: z.boolean().optional(),
});
export type ClusterState = z.infer<typeof ClusterState>;

export const readState = (home: Home): Promise<ClusterState | undefined> => readStored(home.state, ClusterState);

/** It holds no secret, and the user who ran sudo reads it. */
export const writeState = (home: Home, state: ClusterState): Promise<void> => writeStored(home.state, state, 0o644);

export const MachineApiAccess = z.object({ url: z.string(), token: z.string(), ca: z.string() });
export type MachineApiAccess = z.infer<typeof MachineApiAccess>;

export const Ready = z.object({ machineApi: MachineApiAccess, startedMs: z.number() });
export type Ready = z.infer<typeof Ready>;

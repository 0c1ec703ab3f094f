import { z } from "zod";
import { instanceId } from "./protocol/wire.ts";

/** Where things are in an instance's pod. */
export const podLayout = {
  volume: "/var/lib/postgresql/data",
  walVolume: "/var/lib/postgresql/wal",
  scratch: "/controller",
  run: "/controller/run",
  port: 5432,
  probePort: 8000,
  peerPort: 8001,
  metricsPort: 9187,
} as const;

/** The files of the run folder that hold certificates and keys. */
export const credentialFiles = {
  /** What vouches for servers. */
  ca: "ca.crt",
  clientCa: "client-ca.crt",
  serverCert: "server.crt",
  serverKey: "server.key",
  clientCert: "client.crt",
  clientKey: "client.key",
} as const;

/** The role, and the name in the certificate, by which instances know one another. */
export const replicationUser = "streaming_replica";

export const portVariable = (fallback: number) => z.coerce.number().int().min(1).max(65_535).default(fallback);

const variables = z.object({
  AMARRE_CLUSTER: z.string(),
  AMARRE_INSTANCE: instanceId,
  POD_NAMESPACE: z.string(),
  POD_NAME: z.string(),
  POD_UID: z.string(),
  POD_IP: z.union([z.ipv4(), z.ipv6()]),
  AMARRE_WAL_VOLUME: z.string().optional(),
  // A pod leaves the rest at their defaults. They let the agent run as a plain process.
  AMARRE_VOLUME: z.string().default(podLayout.volume),
  AMARRE_LISTEN: z.string().optional(),
  AMARRE_PROBE_PORT: portVariable(podLayout.probePort),
  AMARRE_PEER_PORT: portVariable(podLayout.peerPort),
  AMARRE_METRICS_PORT: portVariable(podLayout.metricsPort),
  PGHOST: z.string().default(podLayout.run),
  PGPORT: portVariable(podLayout.port),
});

export type AgentEnvironment = ReturnType<typeof readEnvironment>;

export function parseVariables<Values>(schema: z.ZodType<Values>, env: NodeJS.ProcessEnv): Values {
  const { success, data, error } = schema.safeParse(env);
  if (!success) throw new Error(`the variable ${error.issues[0]?.path.join("")} is missing or malformed`);
  return data;
}

export function readEnvironment(env: NodeJS.ProcessEnv) {
  const data = parseVariables(variables, env);
  return {
    cluster: data.AMARRE_CLUSTER,
    self: data.AMARRE_INSTANCE,
    pod: { namespace: data.POD_NAMESPACE, name: data.POD_NAME, uid: data.POD_UID },
    address: { host: data.POD_IP, port: data.PGPORT, peerPort: data.AMARRE_PEER_PORT },
    listenHost: data.AMARRE_LISTEN,
    probePort: data.AMARRE_PROBE_PORT,
    metricsPort: data.AMARRE_METRICS_PORT,
    volumeFolder: data.AMARRE_VOLUME,
    dataFolder: `${data.AMARRE_VOLUME}/pgdata`,
    /** Where `pg_wal` leads, if WAL has a volume of its own. */
    walFolder: data.AMARRE_WAL_VOLUME && `${data.AMARRE_WAL_VOLUME}/pg_wal`,
    /** Sockets, configuration and keys. None of it outlives the pod, so no clone inherits it. */
    runFolder: data.PGHOST,
  };
}

/** The agent mostly waits, so a heap that is collected early and no optimising compiler save memory at little cost. */
export const agentNodeFlags = ["--max-semi-space-size=1", "--optimize-for-size", "--no-opt", "--v8-pool-size=1"];

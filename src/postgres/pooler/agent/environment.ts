import { z } from "zod";
import { parseVariables, portVariable } from "../../agent-environment.ts";
import { poolerLayout } from "../contract.ts";

const variables = z.object({
  AMARRE_CLUSTER: z.string(),
  AMARRE_POOLER: z.string(),
  POD_NAMESPACE: z.string(),
  // A pod leaves the rest at their defaults. They let the agent run as a plain process.
  AMARRE_CREDENTIALS: z.string().default(poolerLayout.credentials),
  AMARRE_LISTEN: z.string().optional(),
  AMARRE_PROBE_PORT: portVariable(poolerLayout.probePort),
  AMARRE_METRICS_PORT: portVariable(poolerLayout.metricsPort),
  PGHOST: z.string(),
  PGPORT: portVariable(poolerLayout.port),
});

export type PoolerEnvironment = ReturnType<typeof readPoolerEnvironment>;

export function readPoolerEnvironment(env: NodeJS.ProcessEnv) {
  const data = parseVariables(variables, env);
  return {
    cluster: data.AMARRE_CLUSTER,
    pooler: data.AMARRE_POOLER,
    namespace: data.POD_NAMESPACE,
    credentialsFolder: data.AMARRE_CREDENTIALS,
    listenHost: data.AMARRE_LISTEN,
    probePort: data.AMARRE_PROBE_PORT,
    metricsPort: data.AMARRE_METRICS_PORT,
    runFolder: data.PGHOST,
    port: data.PGPORT,
  };
}

import type { Cluster } from "../../kinds/cluster.ts";
import type { Container } from "../../kube/generated/core.ts";
import { type Quantity, toUnits } from "../../kube/quantity.ts";
import { podLayout } from "../agent-environment.ts";

type Probes = Pick<Container, "startupProbe" | "readinessProbe" | "livenessProbe">;

/**
 * The probes that restart the container ask only whether the agent is alive: PostgreSQL's troubles are the agent's to
 * handle, and a restart would throw away a long clone. So what `startup` asks of PostgreSQL holds back readiness.
 */
export function probesOf({ spec: { probes, livenessProbeTimeout = 60 } }: Cluster): Probes {
  const { type: startupType, maximumLag: startupLag, ...startup } = probes?.startup ?? {};
  const { type, maximumLag, ...readiness } = probes?.readiness ?? {};
  const { isolationCheck: _, ...liveness } = probes?.liveness ?? {};
  const query = [...demand("startup", startupType, startupLag), ...demand("readiness", type, maximumLag)].join("&");
  const asking = (path: string) => ({ httpGet: { path, port: podLayout.probePort }, timeoutSeconds: 5 });
  return {
    startupProbe: probes?.startup && { ...asking("/healthz"), periodSeconds: 2, failureThreshold: 300, ...startup },
    readinessProbe: {
      ...asking(query ? `/readyz?${query}` : "/readyz"),
      periodSeconds: 2,
      failureThreshold: 3,
      ...readiness,
    },
    livenessProbe: {
      ...asking("/healthz"),
      initialDelaySeconds: 10,
      periodSeconds: 10,
      failureThreshold: Math.ceil(livenessProbeTimeout / (liveness.periodSeconds ?? 10)),
      ...liveness,
    },
  };
}

/** Readiness always implies what `pg_isready` asks. */
function demand(probe: string, type = "pg_isready", maximumLag?: Quantity): string[] {
  if (type === "pg_isready") return [];
  return [`${probe}=${type}`, ...(maximumLag === undefined ? [] : [`${probe}Lag=${toUnits(maximumLag)}`])];
}

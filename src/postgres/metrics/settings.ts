import type { Cluster } from "../../kinds/cluster.ts";
import { durationMs } from "../../kube/duration.ts";
import { defaultMonitoring, type Monitoring } from "../protocol/settings.ts";

export function monitoringOf({ spec: { monitoring } }: Cluster): Monitoring | undefined {
  if (!monitoring) return undefined;
  const { customQueriesConfigMap = [], customQueriesSecret = [], metricsQueriesTTL: ttl } = monitoring;
  return {
    tls: monitoring.tls?.enabled ?? false,
    defaults: !monitoring.disableDefaultQueries,
    custom: customQueriesConfigMap.length + customQueriesSecret.length > 0,
    ttlMs: ttl === undefined ? defaultMonitoring.ttlMs : ttl === "0" ? 0 : durationMs(ttl),
  };
}
